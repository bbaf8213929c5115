"""The small SKILL.md files that lead each agent to a skill. All are planned before any is written.

A pointer's last line names its skill and holds a digest of the rest. A file without that line, or one that has been
edited since, is the user's, and is never replaced or removed. The adapters that Yield's `yskill register` writes
count as pointers: `yskill` itself overwrites them, so they hold nothing of the user's.
"""

from __future__ import annotations

import hashlib
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote

from harness.contract.checks import check_version, invalid
from harness.documents.reading import with_front_matter
from harness.workflows.skills.agents import SKILL_FOLDERS
from harness.workflows.skills.skill import GUIDE, MANIFEST, load_skill, read_description

_VERSION = 1
_SIGNED = re.compile(
    r"(?s)(?P<text>.*)<!-- harness skill pointer (?P<version>\d+): (?P<source>\S+) (?P<digest>\w+) -->\n"
)
_FROM_YSKILL = re.compile(r"---\n(?:\w+: .*\n)+---\n+<!-- generated-by: yskill; source: (?P<source>.+?); digest: ")


@dataclass(frozen=True)
class Change:
    action: Literal["add", "update", "keep", "remove"]
    path: Path
    content: str = ""


def project_root(chosen: str | None, inside: Path) -> Path:
    """The folder that was chosen, or else the repository that `inside` is in."""
    if chosen is not None:
        return Path(chosen).resolve() if os.path.isdir(chosen) else invalid("--root", f"{chosen!r} is not a folder")
    root = next((folder for folder in (inside, *inside.parents) if (folder / ".git").exists()), None)
    return root or invalid("--root", f"{inside} is in no git repository, so name the project's folder")


def describe_skills(folders: Sequence[Path]) -> dict[Path, str]:
    return {load_skill(folder).folder: read_description(folder) for folder in folders}


def skills_in(parent: Path) -> list[Path]:
    """Those with a program. A skill that is only prose has nothing to be pointed to."""
    if not parent.is_dir():
        invalid(str(parent), "is not a folder")
    return sorted(path.parent for path in parent.glob(f"*/{MANIFEST}"))


def plan_pointers(descriptions: Mapping[Path, str], root: Path, agents: Sequence[str]) -> list[Change]:
    """What would register these skills. Refused, with every clash named, if any file in the way is not ours."""
    changes, clashes = [], []
    for skill, description in descriptions.items():
        if not skill.is_relative_to(root):
            invalid(str(skill), f"is outside the project, {root}")
        content = _pointer(skill.relative_to(root), skill.name, description)
        for folder in _skill_folders(root, agents):
            path = _within(root, folder / skill.name) / GUIDE
            if path == skill / GUIDE:  # This agent reads the very folder that the skill is in.
                continue
            if not os.path.lexists(path):
                changes.append(Change("add", path, content))
            elif (source := _source(path, root)) is None:
                clashes.append(f"{path} was not written by harness, or has been edited")
            elif source.resolve() != skill and source.exists():
                clashes.append(f"{path} points to another skill of that name, {source}")
            else:
                changes.append(Change("keep" if _text(path) == content else "update", path, content))
    return invalid("no file was written", "; ".join(clashes)) if clashes else changes


def plan_pruning(parent: Path, root: Path, agents: Sequence[str]) -> Iterator[Change]:
    """What would remove the pointers to skills that were in `parent`, and are gone."""
    for folder in _skill_folders(root, agents):
        for path in sorted(folder.glob(f"*/{GUIDE}")):
            source = None if path.parent.is_symlink() else _source(path, root)
            if source and source.parent == parent and not (source / MANIFEST).exists():
                yield Change("remove", path)


def apply(changes: Sequence[Change]) -> None:
    for change in changes:
        if change.action == "remove":
            change.path.unlink()
            with suppress(OSError):  # The user has other files in it.
                change.path.parent.rmdir()
        elif change.action != "keep":
            change.path.parent.mkdir(parents=True, exist_ok=True)
            with open(change.path, "x" if change.action == "add" else "w", encoding="utf-8") as file:
                file.write(change.content)


def driving_instructions(folder: str) -> str:
    """How an agent drives the skill in `folder`, which is a word for the shell."""
    return f"""\
    harness skill run {folder}

That prints one request as JSON. Do what it asks, then answer it, and the next one is printed:

- `ask_user`: put the question to the user, and pass on their answer. Never answer it yourself.

      harness skill respond RUN_ID --skill {folder} --value ANSWER

- `agent_task`: follow its `instruction`, and give a result that fits its `output_schema`.

      harness skill respond RUN_ID --skill {folder} --result-json 'JSON'

Go on until the run is completed, blocked or refused, and tell the user which."""


def _pointer(source: Path, name: str, description: str) -> str:
    folder = shlex.quote(f"./{source}")
    lead = f"A program leads this skill. Read `{source / GUIDE}`; where it names `yskill` or `yieldskill` as the\n"
    lead += "command, use `harness skill`. Then, from the project's root:"
    text = with_front_matter({"name": name, "description": description}, f"{lead}\n\n{driving_instructions(folder)}\n")
    return f"{text}<!-- harness skill pointer {_VERSION}: {quote(str(source))} {_digest(text)} -->\n"


def _source(path: Path, root: Path) -> Path | None:
    """The skill that a file points to, if it is a pointer just as we wrote it, or one of `yskill`'s."""
    text = _text(path) if path.is_file() and not path.is_symlink() else ""
    if signed := _SIGNED.fullmatch(text):
        check_version(path, int(signed["version"]), _VERSION)
        return root / unquote(signed["source"]) if signed["digest"] == _digest(signed["text"]) else None
    generated = _FROM_YSKILL.match(text)
    return root / generated["source"] if generated else None


def _skill_folders(root: Path, agents: Sequence[str]) -> list[Path]:
    return sorted({_within(root, root / SKILL_FOLDERS[agent]) for agent in agents})


def _within(root: Path, path: Path) -> Path:
    if not (real := path.resolve()).is_relative_to(root):
        invalid(str(path), f"is a link that leads out of the project, to {real}")
    return real


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
