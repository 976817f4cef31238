"""Simulated systems, their scenarios, and search over their calls."""
