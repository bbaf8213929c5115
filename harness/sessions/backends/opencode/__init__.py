"""opencode's HTTP server."""
