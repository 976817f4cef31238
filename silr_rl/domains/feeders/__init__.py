"""Synthetic distribution networks, each generated from its number."""
