"""HTML rendering of reports, leaderboards and the service's pages."""
