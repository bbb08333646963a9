"""Fixtures, servers and factories shared by the tests and the benchmarks."""
