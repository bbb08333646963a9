"""Generic helpers with no knowledge of the domain."""
