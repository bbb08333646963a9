"""Worker logs and Prometheus metrics."""
