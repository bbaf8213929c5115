"""The Agent Client Protocol, for every CLI that speaks it."""
