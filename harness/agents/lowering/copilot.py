"""GitHub Copilot CLI."""

from typing import ClassVar

from harness.adapters import Draft
from harness.agents.lowering import PRIVATE_FOLDER, Lowering, Native, mcp_config


class Copilot(Lowering):
    native_mechanisms: ClassVar = {
        **dict.fromkeys(["skills", "subagents"], "a private folder, given by --add-dir"),
        "mcp_servers": "--additional-mcp-config",
    }
    lost_under: ClassVar = {"read-only": ("skills", "subagents")}
    skills_folder = ".github/skills"
    subagents_folder = ".github/agents"
    subagent_suffix = ".agent.md"
    subagent_keys = ("model",)

    def apply(self, draft: Draft, native: Native) -> None:
        self.stage_subagents(draft, native)
        if native.has_files or native.subagents:
            draft.args.append(f"--add-dir={draft.private_path(PRIVATE_FOLDER)}")
        if native.servers:
            draft.args.append(f"--additional-mcp-config=@{mcp_config(draft, native)}")


LOWERING = Copilot()
