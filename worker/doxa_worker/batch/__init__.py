"""Execution of a run through a provider's batch API, at half price."""
