"""Search for recoveries, and the mining of suites that rests on it."""
