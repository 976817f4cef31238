"""What can be trained. Each learner is named in registry.py."""
