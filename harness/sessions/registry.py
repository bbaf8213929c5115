"""Finding the backend that serves a harness. There is never a fallback to another."""

from __future__ import annotations

import functools
import importlib
import pkgutil

from harness.adapters._registry import get_adapter
from harness.contract.errors import HarnessError
from harness.sessions import backends
from harness.sessions.backend import Backend
from harness.sessions.capabilities import SessionCapabilities


def get_session_capabilities(harness: str, backend: str = "rpc") -> SessionCapabilities:
    """What a backend can do for a harness. Raises `unsupported-backend` if it does not serve it."""
    return find_backend(harness, backend).capabilities(get_adapter(harness))


def find_backend(harness: str, name: str) -> type[Backend]:
    served = backends_of(harness)
    if not isinstance(name, str) or name not in served:
        others = f"It has: {', '.join(served)}." if served else "It has none."
        raise HarnessError("unsupported-backend", f"backend: {harness} has no session backend {name!r}. {others}")
    return served[name]


def backends_of(harness: str) -> dict[str, type[Backend]]:
    adapter = get_adapter(harness)
    return {backend.name: backend for backend in _all() if backend.serves(adapter)}


@functools.cache
def _all() -> list[type[Backend]]:
    names = (module.name for module in pkgutil.walk_packages(backends.__path__, f"{backends.__name__}."))
    members = (member for name in names for member in vars(importlib.import_module(name)).values())
    found = {member for member in members if isinstance(member, type) and issubclass(member, Backend)}
    return sorted((backend for backend in found if hasattr(backend, "name")), key=lambda backend: backend.name)
