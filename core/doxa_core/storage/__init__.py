"""The database, which is the source of truth for every run. No other package runs SQL.

A transaction that changes a run first locks that run's row. Timestamps are seconds since the epoch
on the database's clock.
"""
