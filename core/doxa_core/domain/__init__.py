"""Value types and their validation. No I/O and no SQL."""
