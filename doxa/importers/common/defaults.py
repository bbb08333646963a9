"""Defaults of import options, in a module of their own so that `--help` does not import numpy."""

DEFAULT_AGE_BANDS = (18, 30, 45, 65)
DEFAULT_MAX_PERSONAS = 200
