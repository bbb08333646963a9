"""Run submission, lifecycle operations and lease recovery."""
