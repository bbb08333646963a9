"""Importers that convert survey data and app reviews into banks, panels and studies."""
