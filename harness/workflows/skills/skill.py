"""A skill's folder: how to start its program, what it is called, and the digest of its source."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from harness.contract.checks import check_value, check_version, invalid
from harness.contract.data import as_object
from harness.contract.spec import StrPath
from harness.documents.reading import read_document, read_text, split_front_matter
from harness.workflows.engine.source import digest_of_source

MANIFEST = "skill.json"
GUIDE = "SKILL.md"

_SETTINGS_VERSION = 1
_SOURCE_SUFFIXES = frozenset({".py", ".ts", ".mts", ".cts", ".js", ".mjs", ".cjs", ".go", ".rs", ".sh"})
_SOURCE_NAMES = frozenset(
    {MANIFEST, GUIDE, "pyproject.toml", "requirements.txt", "package.json", "go.mod", "Cargo.toml"}
)
# The limits that agents put on a skill's front matter.
_NAME = re.compile(r"(?=.{1,64}\Z)[a-z0-9]+(-[a-z0-9]+)*")
_MAX_DESCRIPTION = 1024


@dataclass(frozen=True)
class Skill:
    folder: Path
    argv: tuple[str, ...]
    env: dict[str, str]
    """Added to the environment of its program, its commands and its hooks."""

    @property
    def name(self) -> str:
        return self.folder.name

    def digest(self) -> str:
        """Of the source in its folder, and of any source file elsewhere that `run` names."""
        named = (self.folder / word for word in self.argv[1:])
        sources = [self.folder, *(path for path in named if _is_source(path) and os.path.isfile(path))]
        digests = "".join(digest_of_source(source, _is_source) for source in sources)
        return f"sha256:{hashlib.sha256(digests.encode()).hexdigest()}"


def load_skill(folder: StrPath) -> Skill:
    path = Path(folder).resolve()
    source = str(path / MANIFEST)
    if not (path / MANIFEST).exists():
        if (path / "main.go").exists():  # As Yield has it.
            return Skill(path, ("go", "run", "."), {})
        invalid(str(path), f"is not a skill: it has no {MANIFEST}")
    manifest = read_settings(path / MANIFEST)
    argv, pinned = read_argv(f"{source}: run", manifest.get("run")), manifest.get("yield_version")
    check_value(f"{source}: yield_version", pinned, str | None)
    # Yield's SDKs start only under a supervisor that says it serves the version in the manifest.
    env = {"YIELD_SUPERVISOR_VERSION": pinned} if pinned else {}
    if argv[0] in ("python", "python3"):
        argv = (_python(needs_yield=bool(pinned)), *argv[1:])
        if pinned:  # Under Yield, commands find the interpreter's own scripts first.
            env["PATH"] = os.pathsep.join([os.path.dirname(argv[0]), *os.get_exec_path()])
    return Skill(path, argv, env)


def read_settings(path: Path) -> dict[str, Any]:
    """A skill's manifest or its hooks, which may leave their `version` out."""
    settings = as_object(str(path), read_document(path))
    check_version(path, settings.setdefault("version", _SETTINGS_VERSION), _SETTINGS_VERSION)
    return settings


def read_argv(where: str, value: object) -> tuple[str, ...]:
    if not (isinstance(value, list) and value and all(isinstance(word, str) for word in value)):
        invalid(where, 'must be a list of a program and its arguments, such as ["python", "main.py"]')
    return tuple(value)


def read_description(folder: Path) -> str:
    """What the skill's guide says that it is for, once the front matter is known to be fit for an agent."""
    source = str(folder / GUIDE)
    header, _ = split_front_matter(read_text(source), source)
    check_name(folder)
    if header.get("name") != folder.name:
        invalid(source, f"its front matter must have `name: {folder.name}`, as the folder is named")
    return checked_description(f"{source}: description", header.get("description"))


def check_name(folder: Path) -> None:
    if not _NAME.fullmatch(folder.name):
        invalid(str(folder), "a skill's name must be 1 to 64 lower-case letters, digits and single hyphens")


def checked_description(where: str, description: object) -> str:
    if not (isinstance(description, str) and 0 < len(description.strip()) <= _MAX_DESCRIPTION):
        invalid(where, f"must say what the skill does and when to use it, in 1 to {_MAX_DESCRIPTION} characters")
    return description.strip()


def _is_source(file: Path) -> bool:
    return file.suffix in _SOURCE_SUFFIXES or file.name in _SOURCE_NAMES


def _python(*, needs_yield: bool) -> str:
    """The interpreter that the user chose, or else one that has the SDK."""
    if chosen := os.environ.get("YIELD_PYTHON"):
        return os.path.abspath(shutil.which(chosen) or invalid("YIELD_PYTHON", f"there is no program {chosen!r}"))
    if needs_yield and find_spec("yieldskill") is None:
        return os.path.abspath(shutil.which("python") or shutil.which("python3") or sys.executable)
    return sys.executable
