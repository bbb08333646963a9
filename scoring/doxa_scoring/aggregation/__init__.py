"""Aggregation of stored tallies into weighted response distributions."""
