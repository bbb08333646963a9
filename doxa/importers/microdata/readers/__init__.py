"""Readers of respondent-level data files."""
