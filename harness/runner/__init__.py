"""One run, start to end: plan, lease, launch, parse, price, result."""
