"""Code shared by the scheduler, the worker and the scoring service."""
