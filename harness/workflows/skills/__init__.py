"""Skills: programs that a coding agent drives, one operation at a time, by the `yield.v1` protocol.

`sdk` is for writing one in Python. The other modules supervise programs in any language.
"""
