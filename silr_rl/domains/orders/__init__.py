"""Orders in words: a text for a language model, and a form for the verifier."""
