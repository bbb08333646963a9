"""The HTTP client, provider adapters and error classification."""
