"""Scoring: turns stored samples into distributions, scores, validity checks and cost."""
