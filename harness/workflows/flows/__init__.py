"""Workflows in which harness drives the agents: Python programs, graphs of steps, and a CLI's own scripts.

`loading` reads a `definition`. `running` opens its journal and record, and does its body in an `execution`,
which alone performs operations. `graph`, `context` and `scripts` say which operations each kind of body asks for.
"""
