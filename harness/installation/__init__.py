"""Installing CLIs into harness's own data folder, and diagnosing those that are installed."""
