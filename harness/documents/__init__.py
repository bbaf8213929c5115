"""Reading the YAML, TOML and JSON files that users write. These limits hold for every format."""

MAX_FILE_BYTES = 64 << 20
MAX_VALUES = 1_000_000
MAX_DEPTH = 100
TOO_DEEP = f"is nested more than {MAX_DEPTH} deep"
