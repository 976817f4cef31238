"""Prompts, the call parser, the episode loop and the language-model policy."""
