"""`pi --mode rpc`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from harness.adapters import Draft
from harness.contract.capabilities import Grade
from harness.sessions.backends.pi.protocol import APPROVAL_TITLE, PiProtocol

_ASK_FIRST = f"""export default (pi) => pi.on("tool_call", async ({{ toolCallId, toolName, input }}, {{ ui }}) => {{
  const isApproved = await ui.confirm("{APPROVAL_TITLE}", JSON.stringify({{ toolCallId, toolName, input }}));
  return isApproved ? undefined : {{ block: true, reason: "The request was not approved." }};
}})"""


class PiRpc(PiProtocol):
    name = "rpc"
    harness = "pi"
    features: ClassVar[Mapping[str, Grade]] = {
        **dict.fromkeys(["events", "questions", "interrupt", "resume", "fork", "ephemeral", "compact"], "native"),
        **dict.fromkeys(["rename", "list_models", "request", "tokens", "cost", "budget"], "native"),
        **dict.fromkeys(["approvals", "list_sessions", "history"], "emulated"),
    }
    notes = (
        "It asks before its tools only if the spec has a `request_policy` or `on_approval`. Otherwise they just run.",
        "Only its extensions put questions.",
    )

    def plan_command(self, draft: Draft) -> None:
        if self.spec.resume:
            draft.args += ["--fork" if self.spec.fork else "--session", str(self.spec.resume.session_id)]
        if self.spec.ephemeral:
            draft.args.append("--no-session")
        if self.asks_before_tools:
            draft.args += ["--extension", draft.private_file("ask-first.js", _ASK_FIRST)]
