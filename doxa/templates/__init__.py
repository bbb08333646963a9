"""Files that commands copy into a user's directory."""
