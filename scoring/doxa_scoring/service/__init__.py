"""The HTTP service: HTML pages, a read-only JSON API and Prometheus metrics."""
