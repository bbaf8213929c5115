"""Qwen Code. It finds skills and subagents only in the project and the user's home."""

from typing import ClassVar

from harness.adapters import Draft
from harness.agents.lowering import PRIVATE_FOLDER, Lowering, Native, mcp_config
from harness.agents.parts import McpServer, fields_set


class Qwen(Lowering):
    native_mechanisms: ClassVar = {"mcp_servers": "--mcp-config"}
    skills_folder = ".qwen/skills"
    subagents_folder = ".qwen/agents"

    def apply(self, draft: Draft, native: Native) -> None:
        if native.has_files:
            draft.args.append(f"--include-directories={draft.private_path(PRIVATE_FOLDER)}")
        if native.servers:
            draft.args.append(f"--mcp-config={mcp_config(draft, native, _server)}")


def _server(server: McpServer) -> object:
    return {"httpUrl" if key == "url" else key: value for key, value in fields_set(server).items()}


LOWERING = Qwen()
