"""An agent as one CLI's own project files, for use without harness.

A receipt in the project holds a digest of each file that was written. A file that does not match is the user's, and is
never replaced or removed.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from harness.adapters._registry import get_adapter
from harness.agents import wording
from harness.agents.files import File, is_inner_path, naming_faults, under, write_files
from harness.agents.limits import limits, removed_tools
from harness.agents.lowering import Subagent, get_lowering
from harness.agents.parts import AgentParts, Skill, skill_files, slug
from harness.agents.workflow_files import load_workflow, workflow_names
from harness.contract.agent import goal_section
from harness.contract.checks import check_value, check_version, invalid, naming
from harness.contract.data import as_object
from harness.contract.errors import HarnessError
from harness.contract.spec import StrPath
from harness.documents.reading import read_document
from harness.process.launch import check_folder

RECEIPTS = ".harness/installed"
RECEIPT_VERSION = 1


@dataclass(frozen=True)
class Bundle:
    """What `Agent.bundle` returns."""

    harness: str
    """Whose files they are."""
    name: str
    """What the CLI will call the agent."""
    files: Mapping[str, File]
    """By path from the project's root."""
    left_out: tuple[str, ...]
    """The parts of the agent that these files do not hold."""

    def write(self, target: StrPath) -> list[Path]:
        """Put the files in a project, in place of those from an earlier bundle of this name. Returns them.

        Raises `HarnessError`, before anything is written, if a file in the way is the user's or has been edited.
        """
        check_folder("target", root := Path(target))
        receipt_name = f"{RECEIPTS}/{slug(self.harness)}/{self.name}.json"
        receipt = _read_receipt(_inside(root, receipt_name))
        wanted = {name: _digest(file.content) for name, file in self.files.items()}
        found = {name: _digest_at(_inside(root, name)) for name in (*wanted, *receipt)}
        ours = {name for name, digest in found.items() if digest is None or digest == receipt.get(name)}
        for name in wanted:
            if name not in ours and found[name] != wanted[name]:
                why = (
                    "has been edited since it was installed" if name in receipt else "was not installed from this agent"
                )
                invalid(str(root / name), f"{why}, so nothing was written. Move it away, and install again.")
        claimed = {name: wanted[name] for name in wanted if name in ours or name in receipt}
        write_files(root, {name: self.files[name] for name in claimed})
        for name in ours - wanted.keys():
            _remove(root, name)
        text = json.dumps({"version": RECEIPT_VERSION, "files": claimed}, indent=2)
        write_files(root, {receipt_name: File(f"{text}\n".encode())})
        return [Path(target, name) for name in self.files]


def make_bundle(agent: AgentParts, harness: str, name: str | None) -> Bundle:
    check_value("name", name, str | None)
    name = name or (agent.folder.resolve().name if agent.folder else "agent")
    bundler = _Bundler(harness)
    bundler.add(name, agent, "", frozenset())
    return Bundle(harness, slug(name), bundler.files, tuple(bundler.left_out))


class _Bundler:
    """A project has one set of skills and one of agents, so what is nested is laid side by side."""

    def __init__(self, harness: str) -> None:
        self._adapter = get_adapter(harness)
        self._lowering = get_lowering(self._adapter)
        self.files: dict[str, File] = {}
        self.left_out: list[str] = []
        if self._lowering.skills_folder is None:
            self._refuse("bundle", "has no project files for agents that harness knows of")

    def add(self, name: str, agent: AgentParts, where: str, inherited: frozenset[str]) -> None:
        asked = None
        if where and self._lowering.subagent_tools_by_instruction and (kinds := removed_tools(agent)):
            asked, agent = wording.tools_section(kinds), replace(agent, tools=None)
            self.left_out.append(f"{where}tools")
        removed = inherited.union(*self._removals(agent, where))
        if removed:  # It could hand the work to one that has the tools.
            removed |= {"agent"}
        delegates = agent.subagents and not removed
        delegation = wording.delegation_section(map(slug, agent.subagents)) if delegates else None
        prompt = wording.joined([agent.instructions or agent.description, delegation, asked, goal_section(agent.goal)])
        self._add_role(Subagent.of(name, agent, prompt, removed, self._adapter.resolve_model), where)
        for skill in agent.skills:
            self._add_skill(skill, f"{where}skills.{skill.name}")
        for child, subagent in agent.subagents.items():
            self.add(child, subagent, f"{where}subagents.{child}.", removed)
        self.left_out += [f"{where}mcp_servers.{server}" for server in agent.mcp_servers]
        for workflow in workflow_names(agent):
            self._add_workflow(agent, workflow, f"{where}workflows.{workflow}")

    def _add_workflow(self, agent: AgentParts, name: str, where: str) -> None:
        """Only a script can run without harness. One that cannot be read does not keep the rest from being used."""
        folder, text = self._lowering.workflows_folder, None
        with suppress(HarnessError):
            text = folder and load_workflow(agent, name).script_text()
        if text:
            self._add_files({f"{folder}/{slug(name)}.js": File(text.encode())}, where)
        else:
            self.left_out.append(where)

    def _removals(self, agent: AgentParts, where: str) -> Iterator[frozenset[str]]:
        for limit in limits(agent, "upstream", self._adapter.capabilities(), self._lowering):
            if limit.conflict or limit.removes - self._lowering.removable_from_subagent:
                self._refuse(f"agent.{where}{limit.key}", "cannot hold an agent to this limit by its project files")
            yield limit.removes

    def _add_role(self, role: Subagent, where: str) -> None:
        if self._lowering.subagents_folder is None:
            self._add_skill(Skill(role.name, role.description, role.prompt), f"{where}name")
        else:
            file = File(self._lowering.subagent_text(role).encode())
            self._add_files({self._lowering.subagent_path(role): file}, f"{where}name")
        lost = (key for key in ("model", "effort") if getattr(role, key) and key not in self._lowering.subagent_keys)
        self.left_out += [where + key for key in lost]

    def _add_skill(self, skill: Skill, where: str) -> None:
        name = slug(skill.name)
        self._add_files(under(f"{self._lowering.skills_folder}/{name}", skill_files(replace(skill, name=name))), where)

    def _add_files(self, files: Mapping[str, File], where: str) -> None:
        for path, file in files.items():
            if self.files.setdefault(path, file) != file:
                invalid(f"agent.{where}", f"needs {path}, and so does another part. Rename one of them.")

    def _refuse(self, option: str, reason: str) -> NoReturn:
        raise HarnessError("unsupported-capability", f"{option}: {self._adapter.name} {reason}")


def _inside(target: Path, name: str) -> Path:
    path = target / name
    if not is_inner_path(name) or not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(target)):
        invalid(str(path), f"leads out of {target}")
    for folder in Path(name).parents:
        if os.path.lexists(target / folder) and not os.path.isdir(target / folder):
            invalid(str(target / folder), "is not a folder")
    return path


def _read_receipt(path: Path) -> Mapping[str, str]:
    if not os.path.lexists(path):
        return {}
    data = as_object(str(path), read_document(path))
    with naming(path):
        check_version("receipt", data.get("version"), RECEIPT_VERSION)
        check_value("files", data.get("files"), Mapping[str, str])
    return dict(data["files"])


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _digest_at(path: Path) -> str | None:
    """None if nothing is there. What is not a regular file matches no digest."""
    if not os.path.lexists(path):
        return None
    with naming_faults(path):
        return _digest(path.read_bytes()) if path.is_file() and not path.is_symlink() else "not a file"


def _remove(target: Path, name: str) -> None:
    """Remove a file, and the folders that this leaves empty."""
    with naming_faults(target / name):
        (target / name).unlink(missing_ok=True)
    with suppress(OSError):
        for folder in Path(name).parents[:-1]:
            (target / folder).rmdir()
