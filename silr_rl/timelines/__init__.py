"""Domains in which time moves. docs/operating.md is the manual."""
