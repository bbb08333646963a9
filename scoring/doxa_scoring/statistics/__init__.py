"""Metrics, confidence intervals and random sampling, as array functions."""
