"""Playing a policy over a suite, and the statistics of what it recovers."""
