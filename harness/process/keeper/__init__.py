"""The code that runs outside the caller: the fork server, its keepers, and the leases they hold.

It is loaded under `python -I -S` as a top-level package, so it imports only the standard library and,
relatively, itself. Every import here is paid for at the start of the first run.
"""
