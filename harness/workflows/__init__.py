"""Multi-step agent work as ordinary code, on one durable journal."""
