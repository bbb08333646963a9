"""A run as one ZIP file, which any store can restore."""
