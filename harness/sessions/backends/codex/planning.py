"""The command line of `codex app-server`, and the settings that it takes only with a thread."""

from __future__ import annotations

from collections.abc import Callable

from harness.adapters import Adapter, Draft
from harness.adapters.codex import CodexOptions
from harness.contract.checks import invalid
from harness.parsers._fields import JsonObject
from harness.sessions.backend import vary
from harness.sessions.backends.codex.parser import TurnParser
from harness.sessions.checks import check_json
from harness.sessions.options import CodexSessionOptions
from harness.sessions.spec import SessionSpec

_SANDBOX_OF_POLICY = {"read-only": "read-only", "edit": "workspace-write", "bypass": "danger-full-access"}


def as_app_server(adapter: Adapter, plan: Callable[[Draft], None]) -> Adapter:
    return vary(
        adapter,
        headless_args=("app-server",),
        flags={"model": ()},
        permissions=dict.fromkeys(adapter.permissions, ()),
        plan=plan,
        parser=TurnParser,
    )


def drop_sandbox_flag(draft: Draft) -> None:
    if "--sandbox" in draft.args:
        at = draft.args.index("--sandbox")
        del draft.args[at : at + 2]


def thread_settings(spec: SessionSpec, options: CodexSessionOptions, draft: Draft) -> JsonObject:
    of_runs = spec.native_options.sandbox if isinstance(spec.native_options, CodexOptions) else None
    sandboxes = {_SANDBOX_OF_POLICY.get(spec.permission_policy), of_runs, options.sandbox} - {None}
    if len(sandboxes) > 1:
        invalid("codex.sandbox", "conflicts with permission_policy or native_options")
    if spec.permission_policy != "upstream" and options.approval_policy not in (None, "never"):
        invalid("codex.approval_policy", f"conflicts with permission_policy={spec.permission_policy!r}")
    if options.collaboration_mode and not options.experimental_api:
        invalid("codex.collaboration_mode", "needs experimental_api")
    if spec.ephemeral and spec.resume and not spec.fork:
        invalid("ephemeral", "codex goes on storing a thread that it resumes. Add `fork`.")
    check_json("codex.raw", options.raw)
    settings = {
        "model": draft.model,
        "sandbox": next(iter(sandboxes), None),
        "approvalPolicy": options.approval_policy if spec.permission_policy == "upstream" else "never",
        "ephemeral": spec.ephemeral,
        "config": draft.trusted and {"projects": {str(draft.workdir): {"trust_level": "trusted"}}},
    }
    return {name: value for name, value in settings.items() if value} | dict(options.raw or {})
