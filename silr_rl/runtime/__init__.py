"""The running program: its processes, its progress, and the code that users add to it."""
