"""Rewards as pure functions of a verified step, and the callback that hands them to TRL."""
