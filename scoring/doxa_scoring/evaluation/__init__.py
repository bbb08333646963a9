"""Evaluation of responses against human references."""
