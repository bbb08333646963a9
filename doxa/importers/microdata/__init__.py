"""Importer that builds a bank and a panel from microdata: a file with a row per respondent."""
