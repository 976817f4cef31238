"""Loading language models, and running them so that shared prefixes are encoded once."""
