"""Owning a process tree and the files leased for it. This package knows nothing about agents."""
