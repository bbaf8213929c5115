"""The gateway between a CLI and its model: it holds the key, translates, meters each call and enforces the caps."""
