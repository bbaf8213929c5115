"""What several protocols need alike."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from harness.contract.checks import invalid
from harness.contract.errors import HarnessError
from harness.contract.spec import StrPath
from harness.parsers._fields import JsonObject, dicts_in, get_dict, text
from harness.parsers._logs import read_json
from harness.process.steps_async import drive_async
from harness.runner.database_lock import DatabaseInitLock
from harness.sessions.backend import Backend
from harness.sessions.spec import SessionSpec

# A CLI that trims a prompt before it looks for a command leaves this in place.
NOT_A_COMMAND = "\N{ZERO WIDTH SPACE}"

_INTERRUPT_AGAIN_SECONDS = 1


def as_text(prompt: str) -> str:
    """The prompt, in a form that is not taken for one of the CLI's commands."""
    return NOT_A_COMMAND + prompt if prompt.lstrip().startswith(("/", "$")) else prompt


def question(identity: object, words: object, options: Iterable[object]) -> JsonObject:
    return {"id": str(identity), "text": text(words), "options": list(options)}


def labelled_questions(request: JsonObject, *, id_key: str) -> JsonObject:
    """The input of a question, from `{"questions": [{"question", "options": [{"label"}]}]}`."""

    def converted(asked: JsonObject) -> JsonObject:
        labels = (option.get("label") for option in dicts_in(asked.get("options")))
        return question(asked.get(id_key), asked.get("question"), labels)

    return {"questions": [converted(asked) for asked in dicts_in(request.get("questions"))]}


def refuse_fields(spec: SessionSpec, names: Iterable[str], reason: str) -> None:
    """Refuse the first of these fields that differs from its default."""
    for name in names:
        if (getattr(spec, name) or None) != (getattr(SessionSpec, name) or None):
            raise HarnessError("unsupported-capability", f"{name}: {reason}")


async def interrupt_until_finished(backend: Backend, interrupt: Callable[[], Awaitable[object]]) -> None:
    """Interrupt until the turn has finished. An interrupt that overtakes its prompt finds nothing to end."""
    while not backend.parser.completed:
        await interrupt()
        with anyio.move_on_after(_INTERRUPT_AGAIN_SECONDS):
            await backend.until_finished()


@asynccontextmanager
async def database_init_lock(database: Path | None) -> AsyncIterator[None]:
    """While a database that a CLI's processes share does not exist, only one of them starts at a time."""
    database_lock = DatabaseInitLock()
    try:
        if database is not None:
            await drive_async(database_lock.enter(database, None, None))
        yield
    finally:
        database_lock.leave()


def absolute(path: StrPath) -> str:
    """As for a spec's own paths, `~` is the user's home."""
    return os.path.abspath(os.path.expanduser(path))


def package_entry(option: str, root: StrPath, name: str) -> str:
    """The main module of the npm package at `root`, which must be the one called `name`."""
    manifest = Path(absolute(root), "package.json")
    package = read_json(manifest) if manifest.is_file() else {}
    if package.get("name") != name:
        invalid(option, f"{manifest.parent} is not the folder of the package {name}")
    entry = text(get_dict(package, "exports", ".").get("import")) or text(package.get("main"))
    return str(manifest.parent / (entry or invalid(option, f"{manifest} names no main module")))
