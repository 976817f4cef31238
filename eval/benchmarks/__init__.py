"""The rows of eval/benchmark.py. They time parts of the package apart, and so reach below its public API."""
