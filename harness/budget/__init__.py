"""Money and tokens: what usage costs, and the caps on it. Nothing here does I/O."""
