"""What the conformance suite needs to know about each backend, and a session with the ledger beside it."""

import subprocess
from contextlib import contextmanager
from dataclasses import replace

import pytest

from harness import RunSpec, Spend, get_adapter, list_adapters
from harness.rehearsal import allow_shell
from harness.sessions.options import ClaudeSessionOptions, CodexSessionOptions
from harness.sessions.registry import backends_of, get_session_capabilities
from harness.sessions.rehearsal import rehearse_session
from harness.sessions.spec import SessionSpec
from tests.sessions.backends.particulars import FIELDS_THAT_ASK, FILES_THAT_ASK

PATIENCE_SECONDS = 150

# What makes a CLI ask before a shell command, or else lets its session run one: fields of its spec, or a function
# that returns them. A backend that is not listed gets the adapter's grant if it has no approvals, else nothing.
FIELDS = {
    ("claude-code", "rpc"): {"claude": ClaudeSessionOptions(permission_mode="default")},
    ("codex", "rpc"): {"codex": CodexSessionOptions(sandbox="danger-full-access", approval_policy="untrusted")},
    **FIELDS_THAT_ASK,
}
# `harness verify` proves `resume` on every CLI, and that is all that the `cli` backend adds to.
CLI_SAMPLE = ("claude-code", "codex")

BACKENDS = [
    (harness, backend)
    for harness in list_adapters()
    for backend in backends_of(harness)
    if get_adapter(harness).rehearsal_model
    and get_session_capabilities(harness, backend).evidence == "observed"
    and (backend != "cli" or harness in CLI_SAMPLE)
]

QUICK = [("claude-code", "rpc"), ("codex", "rpc"), ("pi", "rpc")]


def exhaustive_but(usual):
    """Each backend as a test's parameters. Those that are not `usual` run only under `--all`."""
    return [pytest.param(*pair, marks=() if pair in usual else pytest.mark.exhaustive) for pair in BACKENDS]


@contextmanager
def staged(harness, backend, workdir, **changes):
    subprocess.run(["git", "init", "-q", workdir], check=True)
    for name, content in FILES_THAT_ASK.get(harness, {}).items():
        (workdir / name).write_text(content)
    fields = FIELDS.get((harness, backend), {})
    if not fields and not get_session_capabilities(harness, backend).supports("approvals"):
        granted = allow_shell(RunSpec(harness, "", workdir))
        fields = {name: getattr(granted, name) for name in ("permission_policy", "trust_workdir", "extra_args")}
    spec = SessionSpec(
        harness, backend, workdir, timeout_seconds=PATIENCE_SECONDS, request_timeout_seconds=PATIENCE_SECONDS
    )
    with rehearse_session(replace(spec, **(fields() if callable(fields) else fields) | changes), []) as rehearsal:
        yield rehearsal


class ObservedTurn:
    """One turn from both sides: what the session reported, and what the model was asked and served meanwhile."""

    def __init__(self, rehearsal, session, script):
        self._model, self._session = rehearsal.model, session
        self._asked, self._served = len(self._model.requests), len(self._model.ledger)
        self.events = []
        rehearsal.extend(script)

    async def run(self, prompt, decision=None, **limits):
        return await self.follow(self._session.start_turn(prompt, **limits), decision)

    async def follow(self, turn, decision=None):
        async for event in turn.events:
            self.events.append(event)
            if event.kind == "approval" and decision:
                await self._session.respond_approval(event.request_id, decision)
        self.result = await turn.result
        return self

    def of_kind(self, kind):
        return [event for event in self.events if event.kind == kind]

    @property
    def requests(self):
        return self._model.requests[self._asked :]

    @property
    def sent(self):
        return "\n".join(request.text for request in self.requests)

    def check_completed(self, answer):
        assert (self.result.status, self.result.failure, self.result.parse_error) == ("completed", None, None)
        assert self.result.text.strip() == answer
        assert [event.kind for event in self.events].index("finished") == len(self.events) - 1
        if self._session.capabilities.supports("events"):
            assert answer in "".join(event.text for event in self.of_kind("text"))
        self.check_spend(self.result)

    def check_spend(self, result):
        entries = self._model.ledger[self._served :]
        served = sum((entry.spend for entry in entries), Spend(0, 0))
        capabilities = self._session.capabilities
        if capabilities.supports("tokens"):  # Where some calls can go uncounted, a rehearsal makes none of those.
            assert (result.tokens_in, result.tokens_out) == (served.tokens_in, served.tokens_out), (result, entries)
            assert result.usage.cache_read == served.cache_read
            assert result.usage.partial or capabilities.features["tokens"] == "native"
        else:
            assert result.tokens_in is None
        if capabilities.supports("cost"):
            assert result.cost_usd > 0
