"""The numeric study of docs/protocol.md."""
