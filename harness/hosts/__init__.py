"""For programs that host an agent: terminals, shells, and callers in other languages."""
