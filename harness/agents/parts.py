"""What an agent is made of. Each part is checked as it is made."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal

from harness.agents.files import File, is_inner_path
from harness.contract.checks import check_fields, check_value, invalid
from harness.contract.spec import StrPath

SKILL_FILE = "SKILL.md"


@dataclass(frozen=True, kw_only=True)
class Tools:
    """The kinds of built-in tool that an agent keeps. It loses the rest, and is granted nothing."""

    read: bool = True
    write: bool = False
    shell: bool = False
    web: bool = False
    agent: bool = False
    """Starting subagents. An agent that has some of its own keeps this."""

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True, kw_only=True)
class Permissions:
    """The most that an agent may do, whatever the run's policy. None sets no limit."""

    access: Literal["read", "write", "full"] | None = None
    approval: Literal["ask", "auto", "never"] | None = None
    network: bool | None = None

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True, kw_only=True)
class McpServer:
    """A program to start, or else an HTTP address."""

    command: str | None = None
    args: Sequence[str] = ()
    env: Mapping[str, str] | None = field(default=None, repr=False)
    url: str | None = None
    headers: Mapping[str, str] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_fields(self)
        normalize(self, args=tuple(self.args), env=self.env or None, headers=self.headers or None)
        if bool(self.command) == bool(self.url):
            invalid("command", "give either this or url")
        for name in ("headers",) if self.command else ("args", "env"):
            if getattr(self, name):
                invalid(name, f"does not go with {'command' if self.command else 'url'}")


@dataclass(frozen=True)
class Skill:
    """Instructions for one kind of task, which the model takes up when `description` fits."""

    name: str
    description: str
    instructions: str = field(repr=False)
    _: KW_ONLY
    front_matter: Mapping[str, Any] = field(default_factory=dict)
    """The other keys at the top of its SKILL.md."""
    files: Mapping[str, File] = field(default_factory=dict, repr=False)
    """What lies beside its SKILL.md."""
    folder: Path | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        for name in ("name", "description", "instructions"):
            check_value(name, getattr(self, name), str)
            normalize(self, **{name: tidy(getattr(self, name))})
        for name in ("name", "description"):
            if not getattr(self, name):
                invalid(name, "is empty")
        check_value("front_matter", self.front_matter, Mapping[str, Any])
        if {"name", "description"} & self.front_matter.keys():
            invalid("front_matter", "must not repeat name or description")
        check_files("files", self.files)
        if SKILL_FILE in self.files:
            invalid("files", f"{SKILL_FILE} is made from the other fields")

    @classmethod
    def from_path(cls, path: StrPath) -> "Skill":
        """The skill in a folder that has a SKILL.md, or in one Markdown file."""
        from harness.agents.loading import load_skill

        return load_skill(Path(path))


def check_files(where: str, files: Mapping[str, File]) -> None:
    check_value(where, files, Mapping[str, Any])
    for name, file in files.items():
        if not is_inner_path(name):
            invalid(where, f"{name!r} leaves the folder")
        if not isinstance(file, File):
            invalid(f"{where}.{name}", f"expected a File, got {type(file).__name__}")


def slug(name: str) -> str:
    """A name as every CLI and file system takes it."""
    words = re.findall(r"[a-z0-9_]+", name.lower())
    if not name.isascii() or not words:
        words.append(f"{zlib.crc32(name.encode()):08x}")
    return "-".join(words)


def tidy(text: str) -> str:
    """Text as it would be read back from a file."""
    return re.sub(r"\r\n?", "\n", text).strip()


def normalize(frozen: object, **values: object) -> None:
    for name, value in values.items():
        object.__setattr__(frozen, name, value)
