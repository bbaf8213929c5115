"""Finding adapters: ours by file name, so that a run imports only its own; a third party's by entry point."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from harness.adapters._base import Adapter
from harness.contract.capabilities import Capabilities
from harness.contract.checks import suggestion
from harness.contract.errors import HarnessError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "harness.adapters"


def list_adapters() -> list[str]:
    """The name of every harness, sorted."""
    return sorted({*_built_in(), *_third_party()})


def get_adapter(name: str) -> Adapter:
    """The adapter of a harness. Raises `unknown-harness` if there is none."""
    if isinstance(name, str) and (name in _built_in() or name in _third_party()):
        return _load(name)
    raise HarnessError("unknown-harness", f"harness: {name!r} is unknown. {suggestion(name, list_adapters())}")


def get_capabilities(name: str, backend: str = "cli") -> Capabilities:
    """What a harness can do in a run, as its adapter declares it. Nothing is probed.

    Raises `unsupported-backend` for a session's backend, which `get_session_capabilities` describes.
    """
    adapter = get_adapter(name)
    if backend != "cli":
        raise HarnessError("unsupported-backend", f"backend: a run takes only 'cli', got {backend!r}")
    return adapter.capabilities()


@functools.cache
def _built_in() -> Mapping[str, str]:
    files = os.listdir(os.path.dirname(__file__))
    modules = (file.removesuffix(".py") for file in files if file.endswith(".py") and file[0].isalpha())
    return {module.replace("_", "-"): f"{__package__}.{module}" for module in modules}


@functools.cache
def _third_party() -> Mapping[str, EntryPoint]:
    from importlib.metadata import entry_points

    found: dict[str, EntryPoint] = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        if entry.name in _built_in() or found.setdefault(entry.name, entry).value != entry.value:
            message = f"{entry.value} registers the harness {entry.name!r}, which already has an adapter"
            raise HarnessError("duplicate-adapter", message)
    return found


@functools.cache
def _load(name: str) -> Adapter:
    if name in _built_in():
        members = vars(importlib.import_module(_built_in()[name])).values()
        (declared,) = (member for member in members if _declares(member, name))
        return declared()  # type: ignore[no-any-return]
    entry = _third_party()[name]
    try:
        declared = entry.load()
    except Exception as error:
        raise HarnessError("adapter-error", f"{entry.value} could not be loaded: {error!r}") from error
    if not _declares(declared, name):
        raise HarnessError("adapter-error", f"{entry.value} is not an Adapter subclass named {name!r}")
    return declared()  # type: ignore[no-any-return]


def _declares(member: object, name: str) -> bool:
    return isinstance(member, type) and issubclass(member, Adapter) and getattr(member, "name", None) == name
