"""The refusals that programs tell apart by name. Each is a `HarnessError` whose `code` is that name."""

from typing import NoReturn

from harness.contract.errors import HarnessError, Rejection


def reject(name: Rejection, problem: str) -> NoReturn:
    raise HarnessError(name, f"{name}: {problem}")
