"""Portable agents: one definition, in a folder or in Python, lowered onto whichever harness runs it."""
