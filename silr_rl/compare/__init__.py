"""Is a difference between reward arms real? docs/comparing.md has the method."""
