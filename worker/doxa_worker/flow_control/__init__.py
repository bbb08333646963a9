"""Admission control: concurrency, rate limits, circuit breaking and budget."""
