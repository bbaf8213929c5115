"""`pi --mode rpc`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from harness.adapters import Adapter, Draft
from harness.contract.capabilities import Grade
from harness.sessions.backend import vary
from harness.sessions.backends._common import amend_json
from harness.sessions.backends.pi.protocol import APPROVAL_TITLE, PiProtocol
from harness.sessions.spec import SessionSpec

_ASK_FIRST = f"""export default (pi) => pi.on("tool_call", async ({{ toolCallId, toolName, input }}, {{ ui }}) => {{
  const isApproved = await ui.confirm("{APPROVAL_TITLE}", JSON.stringify({{ toolCallId, toolName, input }}));
  return isApproved ? undefined : {{ block: true, reason: "The request was not approved." }};
}})"""


class PiRpc(PiProtocol):
    name = "rpc"
    harnesses = ("pi",)
    features: ClassVar[Mapping[str, Grade]] = {
        **dict.fromkeys(["events", "questions", "interrupt", "resume", "fork", "ephemeral", "compact"], "native"),
        **dict.fromkeys(["rename", "list_models", "request", "tokens", "cost", "budget"], "native"),
        **dict.fromkeys(["approvals", "list_sessions", "history"], "emulated"),
    }
    notes = (
        "It asks before its tools only if the spec has a `request_policy` or `on_approval`. Otherwise they just run.",
        "Only its extensions put questions.",
    )

    @classmethod
    def stage(cls, spec: SessionSpec, home: Path) -> SessionSpec:
        """A scripted history is too short to be compacted otherwise."""
        amend_json(home / ".pi/agent/settings.json", {"compaction": {"keepRecentTokens": 1}})
        return spec

    def adapt(self, adapter: Adapter) -> Adapter:
        flags = {**adapter.flags, "resume": ("--fork" if self.spec.fork else "--session", "{}")}
        return vary(adapter, headless_args=("--mode", "rpc"), flags=flags, plan=self._plan_command)

    def _plan_command(self, draft: Draft) -> None:
        if self.spec.ephemeral:
            draft.args.append("--no-session")
        if self.asks_before_tools:
            draft.args += ["--extension", draft.private_file("ask-first.js", _ASK_FIRST)]
