"""One module or package per protocol. Each `Backend` subclass in it that has a `name` is found by that alone."""
