"""Where a CLI comes from: its makers' own package, or their instructions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Package:
    """A package that `harness install` can fetch. The default version is the adapter's `version`."""

    registry: Literal["npm", "pypi", "conda-forge"]
    name: str
    oldest_runtime: str | None = None
    """The oldest Node (npm) or Python (PyPI) that it runs on, such as "22.19"."""
    newest_runtime: str | None = None
    """The newest Python series that it runs on, such as "3.12"."""
    companions: tuple[str, ...] = ()
    """Further requirements from the same registry, in that registry's syntax."""
    interpreter: str | None = None
    """The program from those requirements that runs the CLI, whichever other one of that name is on PATH."""
