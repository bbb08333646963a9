"""Loaders and writers of study, bank and panel files."""
