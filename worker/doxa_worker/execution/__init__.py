"""Execution of a run through live requests."""
