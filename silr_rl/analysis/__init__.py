"""What can be learned about a reward or a gate without training a language model."""
