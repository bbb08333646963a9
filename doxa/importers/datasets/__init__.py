"""Importers of specific published datasets."""
