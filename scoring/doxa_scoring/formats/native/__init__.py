"""Doxa's result file format, which is also the output of `--json`."""
