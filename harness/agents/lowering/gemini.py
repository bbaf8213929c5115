"""Gemini CLI. It finds skills, subagents and MCP servers only in the project, the user's home and root's files."""

import glob
import sys

from harness.adapters import Draft
from harness.agents.lowering import PRIVATE_FOLDER, TOOL_KINDS, Lowering, Native, Subagent, toml_document, tool_names

_SYSTEM_FOLDER = "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"
_TOOLS = {
    "read": ("read_file", "read_many_files", "list_directory", "glob", "grep_search"),
    "write": ("write_file", "replace"),
    "shell": ("run_shell_command",),
    "web": ("web_fetch", "google_web_search"),
    "agent": ("invoke_agent",),
}


class Gemini(Lowering):
    removable = removable_from_subagent = TOOL_KINDS
    skills_folder = ".gemini/skills"
    subagents_folder = ".gemini/agents"
    subagent_keys = ("model",)

    def apply(self, draft: Draft, native: Native) -> None:
        if native.has_files:
            draft.args.append(f"--include-directories={draft.private_path(PRIVATE_FOLDER)}")
        if native.removed:
            rule = toml_document({"toolName": tool_names(_TOOLS, native.removed), "decision": "deny", "priority": 999})
            path = draft.private_file("agent-policy.toml", f"[[rule]]\n{rule}")
            draft.args.append(f"--admin-policy={path}")

    def obstacle_to_limits(self) -> str | None:
        if policies := glob.glob(f"{_SYSTEM_FOLDER}/policies/*.toml", include_hidden=True):
            return f"ignores a run's own tool rules on a machine that has {min(policies)}"
        return None

    def subagent_header(self, subagent: Subagent) -> dict[str, object]:
        tools = {"tools": tool_names(_TOOLS, TOOL_KINDS - subagent.removed)} if subagent.removed else {}
        return {**super().subagent_header(subagent), **tools}


LOWERING = Gemini()
