"""Metrics and logs, for operators. docs/operations.md lists them."""
