"""Loaders of personas and their margins, weights and evidence."""
