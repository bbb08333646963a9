"""Transformations from response sets to response sets."""
