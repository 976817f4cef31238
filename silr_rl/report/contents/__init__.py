"""What is shown of each kind of result. Each module turns one JSON record into blocks."""
