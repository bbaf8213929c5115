"""What the server's notifications say about its threads: the session's own, and its subagents'."""

from __future__ import annotations

from harness.contract.usage import Spend
from harness.parsers._fields import JsonObject, get_dict, text
from harness.sessions.backends.codex.parser import spend_of


class Threads:
    def __init__(self) -> None:
        self.running: dict[str, str] = {}
        """The turn that each busy thread is in."""
        self.used: set[str] = set()
        self.models: dict[str | None, object] = {}
        self._totals: dict[str | None, Spend] = {}

    def note(self, method: object, params: JsonObject) -> None:
        thread, item = text(params.get("threadId")), get_dict(params, "item")
        if thread and method == "turn/started":
            self.running[thread] = str(get_dict(params, "turn").get("id"))
            self.used.add(thread)
        elif thread and method == "turn/completed":
            self.running.pop(thread, None)
        elif item.get("model"):
            for spawned in item.get("receiverThreadIds") or [item.get("agentThreadId")]:
                self.models[text(spawned)] = item["model"]

    def newly_spent(self, params: JsonObject) -> Spend:
        """A total includes what came before a resume or fork, and the last call is sent again after a resume."""
        thread, usage = text(params.get("threadId")), get_dict(params, "tokenUsage")
        before, self._totals[thread] = self._totals.get(thread), spend_of(get_dict(usage, "total"))
        if thread not in self.used:
            return Spend()
        return spend_of(get_dict(usage, "last")) if before is None else self._totals[thread] - before
