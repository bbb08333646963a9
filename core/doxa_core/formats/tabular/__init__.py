"""CSV and spreadsheet input."""
