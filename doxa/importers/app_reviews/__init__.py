"""Importer that builds a grounded panel, and a held-out benchmark for it, from app reviews."""
