"""Loaders of question banks."""
