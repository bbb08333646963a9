"""A simulated provider on loopback, for the demo, the tests and the benchmarks.

Like a real provider, it receives only requests, so it has no access to the references.
"""
