"""Gemini CLI. It finds skills, subagents and MCP servers only in the project, the user's home and root's files."""

from harness.adapters import Draft
from harness.agents.lowering import PRIVATE_FOLDER, TOOL_KINDS, Lowering, Native, Subagent, tool_names, without_blanks
from harness.agents.lowering._toml import toml_document
from harness.agents.markdown import with_front_matter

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

    def subagent_file(self, subagent: Subagent) -> tuple[str, str]:
        header = without_blanks(name=subagent.name, description=subagent.description, model=subagent.model)
        if subagent.removed:  # No subagent may start another.
            header["tools"] = tool_names(_TOOLS, TOOL_KINDS - subagent.removed - {"agent"})
        return f"{subagent.name}.md", with_front_matter(header, subagent.prompt)


LOWERING = Gemini()
