"""One file per CLI: RunSpec -> Command. Declarations and pure functions."""
