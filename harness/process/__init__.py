"""Owning a process tree and the files lent to it. This package knows nothing about agents."""
