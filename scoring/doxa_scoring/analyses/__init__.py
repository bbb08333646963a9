"""Analyses built on the evaluation: comparisons, stress tests, trends and the parity card."""
