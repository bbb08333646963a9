"""Data models of a result. They define the result file format."""
