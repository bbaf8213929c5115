"""Claude Code."""

from typing import ClassVar

import orjson

from harness.adapters._draft import MAX_ARGUMENT_BYTES, Draft, fits_in_argv
from harness.agents.lowering import PRIVATE_FOLDER, TOOL_KINDS, Lowering, Native, Subagent, tool_names, without_blanks
from harness.agents.markdown import with_front_matter
from harness.agents.saving import stated

# Limits are lists of what stays, since each release brings more tools that can run a command.
_TOOLS = {
    "read": ("Read", "Glob", "Grep"),
    "write": ("Write", "Edit", "NotebookEdit"),
    "shell": ("Bash", "TaskStop"),
    "web": ("WebFetch", "WebSearch"),
    "agent": ("Agent",),
}


class ClaudeCode(Lowering):
    ways: ClassVar = {
        "skills": "a private folder, given by --add-dir",
        "subagents": "--agents",
        "mcp_servers": "--mcp-config",
    }
    lost_under: ClassVar = {"read-only": ("skills", "subagents")}
    removable = removable_from_subagent = TOOL_KINDS
    skills_folder = ".claude/skills"
    subagents_folder = ".claude/agents"
    subagent_keys = ("model", "effort")

    def apply(self, draft: Draft, native: Native) -> None:
        if native.has_files:
            draft.args.append(f"--add-dir={draft.private_path(PRIVATE_FOLDER)}")
        if native.subagents:
            _add_subagents(draft, native.subagents)
        if native.servers:
            servers = {name: {"type": "http" if s.url else "stdio", **stated(s)} for name, s in native.servers.items()}
            config = orjson.dumps({"mcpServers": servers}).decode()
            draft.args.append(f"--mcp-config={draft.private_file('mcp.json', config)}")
        if native.removed and draft.spec.permission_policy == "read-only":  # A second --tools would add to its own.
            draft.args.append(f"--disallowedTools={','.join(tool_names(_TOOLS, native.removed))}")
        elif native.removed:
            draft.args.append(f"--tools={','.join(_kept(native.removed))}")

    def subagent_file(self, subagent: Subagent) -> tuple[str, str]:
        return f"{subagent.name}.md", with_front_matter({"name": subagent.name, **_fields(subagent)}, subagent.prompt)


def _add_subagents(draft: Draft, subagents: list[Subagent]) -> None:
    agents = orjson.dumps({each.name: {**_fields(each), "prompt": each.prompt} for each in subagents}).decode()
    if not draft.interactive:
        agents = draft.private_file("subagents.json", agents)
    elif not fits_in_argv(agents):
        draft.refuse("agent.subagents", f"takes at most {MAX_ARGUMENT_BYTES} bytes of them when it is interactive")
    draft.args.append(f"--agents={agents}")


def _fields(subagent: Subagent) -> dict[str, object]:
    tools = _kept(subagent.removed) if subagent.removed else None
    return without_blanks(description=subagent.description, model=subagent.model, effort=subagent.effort, tools=tools)


def _kept(removed: frozenset[str]) -> list[str]:
    return [*tool_names(_TOOLS, TOOL_KINDS - removed), "Skill"]


LOWERING = ClaudeCode()
