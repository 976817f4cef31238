"""What can be trained for. Each task is named in registry.py."""
