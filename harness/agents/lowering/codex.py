"""Codex. It finds skills only in the project and the user's home, so a run's go into the instructions.

A subagent has its parent's sandbox, web search and subagents, whatever its own file says.
"""

from typing import ClassVar

from harness.adapters import Draft
from harness.agents.lowering import Lowering, Native, Subagent, toml_document, toml_value, without_blanks

_SWITCHES: dict[str, tuple[str, object]] = {
    "read": ("features.view_image", False),
    "shell": ("features.shell_tool", False),
    "web": ("web_search", "disabled"),
    "agent": ("agents.enabled", False),
}
# Only its log tells of a server that cannot start. Its tools inherit this, so it is set only where there are servers.
_LOG_MCP_FAILURES = "error,codex_mcp::rmcp_client=warn"


class Codex(Lowering):
    native_mechanisms: ClassVar = {
        "subagents": "-c agents.NAME, with a private file",
        "mcp_servers": "-c mcp_servers.NAME",
    }
    removable = frozenset(_SWITCHES)
    subagent_tools_by_instruction = True
    reads_by_shell = True
    cannot_remove_write_under = ("upstream", "edit", "bypass")
    sandboxed_under = ("read-only", "edit")
    skills_folder = ".agents/skills"
    subagents_folder = ".codex/agents"
    subagent_suffix = ".toml"
    subagent_keys = ("model", "effort")

    def apply(self, draft: Draft, native: Native) -> None:
        settings = dict(_SWITCHES[kind] for kind in sorted(native.removed))
        if native.is_offline:
            settings["sandbox_workspace_write.network_access"] = False
        for subagent in native.subagents:
            file = draft.private_file(f"subagents/{subagent.name}.toml", toml_document(_role(subagent)))
            settings[f"agents.{subagent.name}"] = {"description": subagent.description, "config_file": file}
        for name, server in native.servers.items():
            settings[f"mcp_servers.{name}"] = without_blanks(
                command=server.command, args=server.args, env=server.env, url=server.url, http_headers=server.headers
            )
        if native.servers and not draft.interactive and draft.inherited("RUST_LOG") is None:
            draft.env["RUST_LOG"] = _LOG_MCP_FAILURES
        for key, value in settings.items():
            draft.args += ["-c", f"{key}={toml_value(value)}"]

    def subagent_text(self, subagent: Subagent) -> str:
        return toml_document({"name": subagent.name, "description": subagent.description, **_role(subagent)})


def _role(subagent: Subagent) -> dict[str, object]:
    own = without_blanks(model=subagent.model, model_reasoning_effort=subagent.effort)
    return {"developer_instructions": subagent.prompt, **own}


LOWERING = Codex()
