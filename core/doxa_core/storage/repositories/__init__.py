"""All queries, in one module per aggregate.

A function that changes a run's rows requires that its transaction has called `runs.lock_run`.
"""
