"""What is particular to each agent that speaks the protocol."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from harness.adapters import Draft
from harness.contract.capabilities import Grade
from harness.contract.spec import PermissionPolicy
from harness.parsers._fields import JsonObject
from harness.sessions.backends.acp import ledgers


@dataclass(frozen=True, kw_only=True)
class Dialect:
    args: tuple[str, ...]
    program: str | None = None
    """The server, where it is a program of its own beside the CLI."""
    takes_flags: bool = False
    """The arguments of a run apply to the server too. If not, only variables do, and the rest goes by wire."""
    modes: Mapping[PermissionPolicy, str] = field(default_factory=dict)
    """Its session mode for each policy that goes by wire."""
    keeps_configuration: bool = False
    """Its adapter's `configure` adds no argument, and what it adds is heeded."""
    prepare: Callable[[Draft], None] = lambda draft: None
    ledger: type[ledgers.Ledger] | None = None
    """None for an agent that has not been observed."""
    compact_command: str | None = None
    rename_method: str | None = None
    features: Mapping[str, Grade] = field(default_factory=dict)
    """Beyond what every agent has, and what the fields above imply."""
    notes: tuple[str, ...] = ()
    rehearsal_settings: tuple[str, JsonObject] | None = None
    """A file below HOME, and the settings that keep it from calling the model between turns."""


def _native(*features: str) -> dict[str, Grade]:
    return dict.fromkeys(features, "native")


def _prepare_opencode(prefix: str, draft: Draft) -> None:
    """It also serves HTTP, to anyone unless it has a password. It would not record the call that writes a title."""
    draft.merged_env[f"{prefix}_SERVER_PASSWORD"] = secrets.token_urlsafe()
    draft.merge_json_env(f"{prefix}_CONFIG_CONTENT", {"agent": {"title": {"disable": True}}})


def _prepare_vibe(draft: Draft) -> None:
    """It would not log the call that writes a title."""
    draft.env["VIBE_SESSION_LOGGING__GENERATE_TITLES"] = "false"
    if draft.spec.trust_workdir:
        draft.refuse("trust_workdir", "cannot trust a folder for one session")


DIALECTS: Mapping[str, Dialect] = {
    "gemini": Dialect(
        args=("--acp",),
        takes_flags=True,
        ledger=ledgers.GeminiLedger,
        features={**_native("list_models"), "tokens": "emulated"},
        notes=("Its helper calls, such as its choice of a model, are not logged, so usage is marked `partial`.",),
    ),
    "qwen": Dialect(
        args=("--acp",),
        takes_flags=True,
        ledger=ledgers.QwenLedger,
        compact_command="/compress",
        rename_method="renameSession",
        features=_native("list_models", "list_sessions", "questions", "subagents"),
        notes=(
            "After each turn it asks the model for a follow-up suggestion, which is counted in no turn. "
            "Its setting `ui.enableFollowupSuggestions` stops that.",
        ),
        rehearsal_settings=(".qwen/settings.json", {"ui": {"enableFollowupSuggestions": False}}),
    ),
    "copilot": Dialect(
        args=("--acp",),
        takes_flags=True,
        ledger=ledgers.CopilotLedger,
        compact_command="/compact",
        features=_native("list_sessions"),
        notes=("A rejection ends its turn.",),
    ),
    "opencode": Dialect(
        args=("acp", "--hostname=127.0.0.1", "--mdns=false"),
        modes={"read-only": "harness-read-only", "edit": "harness-edit"},
        keeps_configuration=True,
        prepare=partial(_prepare_opencode, "OPENCODE"),
        ledger=ledgers.OpencodeLedger,
        compact_command="/compact",
        features=_native("list_models", "list_sessions", "fork", "cost"),
        notes=("It asks only where its `permission` settings say `ask`. A rejection ends its turn.",),
    ),
    "kimi-code": Dialect(
        args=("acp",),
        ledger=ledgers.KimiLedger,
        features=_native("list_models", "list_sessions", "fork", "questions"),
    ),
    "mistral-vibe": Dialect(
        args=(),
        program="vibe-acp",
        modes={"edit": "accept-edits"},
        prepare=_prepare_vibe,
        ledger=ledgers.VibeLedger,
        compact_command="/compact",
        rename_method="_session/set_title",
        features=_native("list_models", "list_sessions"),
        notes=("It locks a session while it is open, so no other process can fork or read it.",),
    ),
    "hermes": Dialect(
        args=("acp",),
        ledger=ledgers.HermesLedger,
        compact_command="/compact",
        features={**_native("list_models", "list_sessions", "fork"), "tokens": "emulated"},
        notes=(
            "It asks only about edits, and commands that it finds dangerous.",
            "It writes titles and reviews its memory in the background, so usage is marked `partial`.",
        ),
        rehearsal_settings=(".hermes/config.yaml", {"auxiliary": {"title_generation": {"enabled": False}}}),
    ),
    "auggie": Dialect(args=("--acp",)),
    "cline": Dialect(args=("--acp",)),
    "factory-droid": Dialect(args=("exec", "--output-format", "acp")),
    "goose": Dialect(args=("acp",)),
    "kilo": Dialect(args=("acp",), keeps_configuration=True, prepare=partial(_prepare_opencode, "KILO")),
    "kiro": Dialect(args=("acp",)),
    "omp": Dialect(args=("acp",)),
    "qoder": Dialect(args=("--acp",)),
}
