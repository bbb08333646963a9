"""Detects providers that fail with HTTP 200, and identifies the samples to exclude."""
