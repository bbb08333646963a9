"""Requests samples from providers, and records each call's replies and token usage."""
