"""What the manual names must exist: its links, its imports, and its commands with their flags."""

import importlib
import re
from pathlib import Path

import pytest

from harness.cli import commands
from harness.cli.dispatch import Folder
from tests.contract.surface import NAMESPACES, command_facts

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "ts/README.md", ROOT / "fixtures/README.md"]
FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCED.sub("", page.read_text())):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page.resolve(), anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def command_lines():
    return {fact.removeprefix("command ") for fact in command_facts(Folder("harness", commands), "harness")}


@each_page
def test_links_lead_somewhere(page):
    assert [(path, at) for path, at in links(page) if not path.exists() or (at and at not in anchors(path))] == []


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in ROOT.glob("docs/*.md")} <= {path for path, _ in links(ROOT / "README.md")}


@each_page
def test_imports_are_public(page):
    imports = re.findall(r"from (harness[\w.]*) import ([\w, ]+)", page.read_text())
    public = {(namespace, name) for namespace in NAMESPACES for name in importlib.import_module(namespace).__all__}

    assert {(module, name.strip()) for module, names in imports for name in names.split(",")} - public == set()


@each_page
def test_commands_and_flags_exist(page, command_lines):
    unknown = []
    for line in re.findall(r"(?:^|`|bin/|\| |\$\()harness ([a-z][^`|&#)\n]*)", code_in(page), re.MULTILINE):
        words = re.sub(r"\"[^\"]*\"|'[^']*'", "", line).split(" -- ")[0].split()
        command = "harness"
        while words and f"{command} {words[0]}" in command_lines and not words[0].startswith("-"):
            command += f" {words.pop(0)}"
        flags = {flag for word in words for flag in re.findall(r"^\[?(--?[a-z][\w-]*)", word)} - {"--help"}
        if command == "harness" or any(f"{command} {flag}" not in command_lines for flag in flags):
            unknown.append(line)

    assert unknown == []


def code_in(page):
    text = page.read_text()
    blocks = [block for block in FENCED.findall(text) if block.startswith("```sh")]
    return "\n".join([*blocks, *re.findall(r"^    (harness .*)", text, re.MULTILINE), *re.findall(r"`[^`\n]+`", text)])
