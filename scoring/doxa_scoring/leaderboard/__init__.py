"""Submission validation and ranking."""
