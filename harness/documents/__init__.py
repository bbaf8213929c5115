"""Reading the YAML, TOML and JSON files that users write."""
