"""A batch's plan: what users write, checked and made into tasks and contenders."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from harness.batch.task_files import read_task_file
from harness.contract.checks import check_fields, check_keys, check_value, invalid
from harness.contract.errors import HarnessError
from harness.contract.spec import RunSpec, StrPath
from harness.records.documents import read_document
from harness.records.storage import check_version
from harness.runner.spec_data import DATA_FIELDS, spec_from_data

PLAN_VERSION = 1
MAX_ATTEMPTS = 1_000_000
MAX_NAME_CHARACTERS = 200

TASK_FIELDS = ("id", "prompt", "workdir", "setup", "check")
_SET_BY_THE_BATCH = ("prompt", "workdir", "record", "resume")


@dataclass(frozen=True, slots=True)
class Task:
    id: str
    prompt: str
    workdir: StrPath | None = None
    """As it was written. With none, an attempt starts in an empty folder."""
    setup: str | None = None
    check: str | None = None


@dataclass(frozen=True)
class Contender:
    name: str
    written: Mapping[str, Any] = field(repr=False)
    """Its RunSpec fields, as they were written."""
    spec: RunSpec
    """Each attempt gives it a prompt and a workdir."""


@dataclass(frozen=True)
class Settings:
    attempts: int = 1
    setup_timeout_seconds: float = 1800
    check_timeout_seconds: float = 1800
    max_tries: int = 6
    backoff_seconds: float = 15


@dataclass(frozen=True)
class BatchPlan:
    source: str
    folder: Path
    """What its relative paths start from."""
    tasks: list[Task]
    contenders: list[Contender]
    settings: Settings
    notes: list[str]

    def workdir_of(self, task: Task) -> Path | None:
        return None if task.workdir is None else Path(os.path.realpath(_from(self.folder, task.workdir)))


def load_plan(plan: StrPath | Mapping[str, Any]) -> BatchPlan:
    """From a file, or from the data that a file would hold."""
    if isinstance(plan, Mapping):
        source, folder, document = "plan", Path.cwd(), plan
    else:
        check_value("plan", plan, StrPath)
        source, folder, document = os.fspath(plan), Path(os.path.abspath(plan)).parent, read_document(plan)
    notes: list[str] = []
    with naming(source):
        data = _mapping(document, "a mapping with `tasks` and `runs`")
        check_version("version", {"version": data.pop("version", PLAN_VERSION)}, PLAN_VERSION)
        check_keys(data, ["tasks", "runs", *(setting.name for setting in fields(Settings))], "plan")
        listed, contenders = data.pop("tasks", None), _contenders(data.pop("runs", None), folder)
        check_fields(settings := Settings(**data))
    tasks = _tasks(_task_entries(listed, source, folder, notes))
    if (count := len(tasks) * len(contenders) * settings.attempts) > MAX_ATTEMPTS:
        invalid(source, f"makes {count:,} attempts, over the limit of {MAX_ATTEMPTS:,}")
    return BatchPlan(source, folder, tasks, contenders, settings, notes)


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Say where a refusal arose."""
    try:
        yield
    except HarnessError as error:
        raise HarnessError(error.code, f"{place}: {error.message}") from None


def _task_entries(listed: object, source: str, folder: Path, notes: list[str]) -> Iterable[tuple[str, object]]:
    if isinstance(listed, str | os.PathLike):
        with naming(source):
            check_value("tasks", listed, StrPath)
        return read_task_file(_from(folder, listed), TASK_FIELDS, notes.append)
    if not isinstance(listed, list | tuple) or not listed:
        invalid(f"{source}: tasks", "expected a list of tasks, or the path of a JSON Lines or CSV file")
    return ((f"{source}: task {number}", entry) for number, entry in enumerate(listed, 1))


def _tasks(entries: Iterable[tuple[str, object]]) -> list[Task]:
    tasks: dict[str, Task] = {}
    for place, entry in entries:
        with naming(place):
            task = _task(_mapping(entry, "a mapping with `id` and `prompt`"))
            if tasks.setdefault(task.id, task) is not task:
                invalid("id", f"{task.id!r} is also that of an earlier task")
    return list(tasks.values())


def _task(data: dict[str, Any]) -> Task:
    check_keys(data, TASK_FIELDS, "task")
    given = {name: value for name, value in data.items() if value is not None and str(value).strip()}
    for name in ("id", "prompt"):
        if name not in given:
            invalid(name, "is missing")
    check_fields(task := Task(**given | {"id": _name("id", given["id"])}))
    return task


def _contenders(listed: object, folder: Path) -> list[Contender]:
    if not isinstance(listed, list | tuple) or not listed:
        invalid("runs", "expected a list such as [{harness: codex}]")
    contenders: dict[str, Contender] = {}
    for number, entry in enumerate(listed, 1):
        with naming(f"run {number}"):
            contender = _contender(_mapping(entry, "a mapping with `harness`"), folder)
            if contenders.setdefault(contender.name, contender) is not contender:
                invalid("name", f"an earlier run is also called {contender.name!r}. Give each a `name` of its own.")
    return list(contenders.values())


def _contender(data: dict[str, Any], folder: Path) -> Contender:
    for name in _SET_BY_THE_BATCH:
        if name in data:
            invalid(name, "cannot be set for a run, since each attempt has its own")
    check_keys(data, ["name", *DATA_FIELDS], "run")
    chosen_name, paths = data.pop("name", None), {}
    for name in ("executable", "config_home", "config_file"):
        check_value(name, path := data.get(name), StrPath | None)
        if path and (name != "executable" or os.sep in os.fspath(path)):
            paths[name] = _from(folder, path)
    check_fields(spec := spec_from_data({**data, **paths, "prompt": "", "workdir": folder}))
    usual_name = " ".join(filter(None, [spec.harness, spec.model, spec.effort]))
    return Contender(_name("name", usual_name if chosen_name is None else chosen_name), data, spec)


def _name(key: str, value: object) -> str:
    check_value(key, value := str(value) if type(value) is int else value, str)
    if not (name := str(value).strip()) or len(name) > MAX_NAME_CHARACTERS or not name.isprintable():
        invalid(key, f"must be one line of 1 to {MAX_NAME_CHARACTERS} printable characters, got {name[:40]!r}")
    return name


def _mapping(data: object, expected: str) -> dict[str, Any]:
    if not isinstance(data, Mapping):
        found = "nothing" if data is None else type(data).__name__
        raise HarnessError("invalid-options", f"expected {expected}, got {found}")
    return dict(data)


def _from(folder: Path, path: StrPath) -> Path:
    return folder / os.path.expanduser(path)
