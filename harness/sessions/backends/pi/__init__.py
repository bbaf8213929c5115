"""pi's RPC mode, and Oh My Pi's SDK behind a bridge that speaks the same protocol."""
