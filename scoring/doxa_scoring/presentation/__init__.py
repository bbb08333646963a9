"""Rendering of results for terminals and browsers."""
