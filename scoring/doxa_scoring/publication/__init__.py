"""Redaction of human answers that may not be published."""
