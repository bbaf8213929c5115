"""opencode."""

import os
from typing import Any, ClassVar

from harness.adapters import Draft
from harness.agents.lowering import PRIVATE_FOLDER, TOOL_KINDS, Lowering, Native, Subagent, tool_names, without_blanks
from harness.agents.markdown import with_front_matter
from harness.agents.parts import McpServer

_PERMISSIONS = {
    "read": ("read", "glob", "grep", "list", "lsp"),
    "write": ("edit",),
    "shell": ("bash",),
    "web": ("webfetch", "websearch", "codesearch"),
    "agent": ("task",),
}


class Opencode(Lowering):
    variable = "OPENCODE_CONFIG_CONTENT"
    ways: ClassVar = {
        "skills": "a private folder, in the run's `skills.paths` setting",
        "subagents": "the run's `agent` setting",
        "mcp_servers": "the run's `mcp` setting",
    }
    lost_under: ClassVar = dict.fromkeys(("read-only", "edit"), ("subagents", "mcp_servers"))
    removable = removable_from_subagent = TOOL_KINDS
    cannot_remove_write_under = ("edit",)
    skills_folder = ".opencode/skills"
    subagents_folder = ".opencode/agents"
    subagent_keys = ("model", "effort")

    def apply(self, draft: Draft, native: Native) -> None:
        agents: dict[str, Any] = {each.name: _subagent(draft, each) for each in native.subagents}
        if native.removed:
            agents |= _limited_primary(draft, native)
        settings = without_blanks(agent=agents, mcp={name: _server(each) for name, each in native.servers.items()})
        if native.skills:
            settings["skills"] = {"paths": [os.path.dirname(path) for path in native.skills]}
        if native.has_files:
            settings["permission"] = {"external_directory": {f"{draft.private_path(PRIVATE_FOLDER)}/*": "allow"}}
        if settings:
            draft.merge_json_env(self.variable, settings)

    def subagent_file(self, subagent: Subagent) -> tuple[str, str]:
        return f"{subagent.name}.md", with_front_matter(_fields(subagent), subagent.prompt)


def _limited_primary(draft: Draft, native: Native) -> dict[str, Any]:
    """An agent's rules outrank the user's and the project's. A policy is such an agent already."""
    policy = draft.spec.permission_policy
    rules: dict[str, Any] = _denials(native.removed)
    if policy not in ("read-only", "edit"):
        draft.args += ["--agent", f"harness-{policy}"]
        if native.subagents:  # Any other would have rules of its own.
            rules["task"] = {"*": "deny", **{subagent.name: "allow" for subagent in native.subagents}}
        else:
            rules["task"] = "deny"
    return {f"harness-{policy}": {"mode": "primary", "permission": rules}}


def _subagent(draft: Draft, subagent: Subagent) -> dict[str, object]:
    """It expands `{env:NAME}` and `{file:PATH}` in its settings, but not in the text that such a file brings."""
    texts = {"description": subagent.description, "prompt": subagent.prompt}
    paths = {key: draft.private_file(f"subagents/{subagent.name}/{key}.txt", text) for key, text in texts.items()}
    return _fields(subagent) | {key: f"{{file:{path}}}" for key, path in paths.items()}


def _fields(subagent: Subagent) -> dict[str, object]:
    return without_blanks(
        description=subagent.description,
        mode="subagent",
        model=subagent.model,
        variant=subagent.effort,
        permission=_denials(subagent.removed | {"agent"}) if subagent.removed else None,
    )


def _denials(removed: frozenset[str]) -> dict[str, str]:
    return dict.fromkeys(tool_names(_PERMISSIONS, removed), "deny")


def _server(server: McpServer) -> dict[str, object]:
    if server.url:
        return without_blanks(type="remote", url=server.url, headers=server.headers)
    return without_blanks(type="local", command=[server.command, *server.args], environment=server.env)


LOWERING = Opencode()
