"""Results as terminal tables and text, readable at 80 columns."""
