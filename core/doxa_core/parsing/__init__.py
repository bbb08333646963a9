"""Parsing of model responses into outcomes."""
