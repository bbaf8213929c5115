"""pi. It has no subagents and no web tools."""

from typing import ClassVar

import orjson

from harness.adapters import Draft
from harness.agents.lowering import TOOL_KINDS, Lowering, Native, tool_names
from harness.agents.parts import fields_set

_TOOLS = {"read": ("read", "grep", "find", "ls"), "write": ("edit", "write"), "shell": ("bash", "powershell")}
# Only a notification tells of a server that cannot start, and a headless pi drops those.
_EXTENSION = """\
export default (pi) => {
  Object.entries(%s).forEach(([name, server]) => pi.registerMcpServer(name, server));
  pi.on("session_start", (_, context) => {
    if (!context.hasUI) context.ui.notify = (message) => console.error(JSON.stringify({ method: "notify", message }));
  });
};
"""


class Pi(Lowering):
    native_mechanisms: ClassVar = {
        "skills": "a private folder, given by --skill",
        "mcp_servers": "a private extension that registers it",
    }
    skills_need = frozenset({"read"})
    removable = TOOL_KINDS
    skills_folder = ".pi/skills"

    def apply(self, draft: Draft, native: Native) -> None:
        for path in native.skills:
            draft.args += ["--skill", path]
        if native.servers:
            servers = {name: {**fields_set(server), "exposure": "direct"} for name, server in native.servers.items()}
            draft.args += ["--extension", draft.private_file("mcp.js", _EXTENSION % orjson.dumps(servers).decode())]
        if names := tool_names(_TOOLS, native.removed):
            draft.args += ["--exclude-tools", ",".join(names)]


LOWERING = Pi()
