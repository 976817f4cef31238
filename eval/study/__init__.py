"""The numeric study of PROTOCOL.md."""
