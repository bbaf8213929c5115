"""New skills, from the files in templates/. A file that is already there is kept."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from harness.contract.checks import invalid, suggestion
from harness.documents.reading import with_front_matter
from harness.workflows.skills.pointers import Change, driving_instructions
from harness.workflows.skills.skill import GUIDE, MANIFEST, check_name, checked_description, read_description

LANGUAGES = ("python", "typescript", "go", "rust")
HELPER_NAME = "write-skill"
HELPER_DESCRIPTION = (
    "Write and test a new skill whose steps are led by a program. "
    "Use it when the user wants a repeatable procedure, or a prose skill, turned into one."
)

_TEMPLATES = Path(__file__).with_name("templates")


def plan_skill(folder: Path, language: str, description: str | None) -> list[Change]:
    """A skill that passes its test as it is. A prose skill in `folder` keeps its guide, and gains a program."""
    _check_language(language)
    check_name(folder)
    if (folder / MANIFEST).exists():
        invalid(str(folder), f"already has a {MANIFEST}")
    if not (folder / GUIDE).exists():
        description = checked_description("--description", description)
    elif description is None:
        description = read_description(folder)
    else:
        invalid("--description", f"{folder / GUIDE} is kept as it is, so change the description there")
    return _plan(folder, description, _template("starter") | _template(language))


def plan_helper(folder: Path, language: str) -> list[Change]:
    """The skill that helps to write skills, in `language` unless the user asks it for another."""
    _check_language(language)
    files = _template("helper")
    files["main.py"] = files["main.py"].replace('LANGUAGE = "python"', f'LANGUAGE = "{language}"')
    changes = _plan(folder, HELPER_DESCRIPTION, files)
    for change in changes:
        if change.action == "keep" and change.path.read_bytes() != change.content.encode():
            invalid(str(change.path), "is in the way, with other content. Move that folder to install the helper.")
    return changes


def _plan(folder: Path, description: str, files: Mapping[str, str]) -> list[Change]:
    body = f"A program leads this skill. With FOLDER as the folder of this file:\n\n{driving_instructions('FOLDER')}"
    guide = with_front_matter({"name": folder.name, "description": description}, body)
    contents = {folder / name: text for name, text in sorted({GUIDE: guide, **files}.items())}
    return [Change("keep" if os.path.lexists(path) else "add", path, text) for path, text in contents.items()]


def _template(name: str) -> dict[str, str]:
    folder = _TEMPLATES / name
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts[-2:])
    return {str(path.relative_to(folder)): path.read_text(encoding="utf-8") for path in files}


def _check_language(language: str) -> None:
    if language not in LANGUAGES:
        invalid("--language", f"unknown language {language!r}. {suggestion(language, LANGUAGES)}")
