"""Factory Droid."""

from __future__ import annotations

import orjson

from harness.adapters._base import Adapter
from harness.adapters._draft import Draft, fits_in_argv
from harness.adapters._models import without_provider
from harness.adapters._sources import Package
from harness.adapters._stage import DUMMY_KEY, Stage, Staging
from harness.contract.script import CallTool, Shell, Step
from harness.parsers.droid import DroidParser

_READING_TOOLS = "Read,LS,Grep,Glob"


class FactoryDroid(Adapter):
    name = "factory-droid"
    executable = "droid"
    parser = DroidParser
    version = "0.215.0"
    observed = True
    package = Package("npm", "droid", oldest_runtime="20")
    login_hint = "run `droid` and use /login, or set FACTORY_API_KEY"

    headless_args = ("exec", "--output-format", "stream-json")
    interactive_args = ()
    headless_only = ("model", "effort", "read-only", "edit", "bypass")
    flags = {
        "model": ("--model", "{}", "--spec-model", "{}"),
        "effort": ("--reasoning-effort", "{}"),
        "config_file": ("--settings", "{}"),
    }
    variables = {"config_home": "FACTORY_HOME_OVERRIDE"}
    # Its autonomy levels take the model's word for how risky a command is, so these policies leave the shell out.
    permissions = {
        "read-only": ("--only-tools", _READING_TOOLS),
        "edit": ("--auto", "low", "--only-tools", f"{_READING_TOOLS},Create,Edit,ApplyPatch"),
        "bypass": ("--skip-permissions-unsafe",),
    }
    instruction_files = ("AGENTS.md", "CLAUDE.md", ".factory/AGENTS.md")
    features = {
        **dict.fromkeys(["instructions", "large_prompt", "resume", "events", "tokens", "budget"], "native"),
        "cost": "emulated",
    }
    notes = (
        "`config_home` is the folder that holds `.factory`.",
        "`resume` and the interactive mode need a Factory login, even with a `custom:` model.",
        "The cost is the tokens' list price, not what Factory charges.",
    )

    rehearsal_model = "claude-sonnet-4-6"

    def configure(self, draft: Draft) -> None:
        if draft.instructions and draft.for_host and fits_in_argv(draft.instructions):
            draft.args.append(f"--append-system-prompt={draft.instructions}")
        elif draft.instructions:
            draft.args += ["--append-system-prompt-file", draft.private_file("instructions.md", draft.instructions)]

    def plan(self, draft: Draft) -> None:
        if draft.spec.resume:
            draft.args += ["--session-id", draft.spec.resume]
        draft.send_prompt(stdin=(), argv=("--", draft.prompt))

    def plan_interactive(self, draft: Draft) -> None:
        if draft.spec.resume:
            draft.args += ["--resume", draft.spec.resume]
        draft.open_with_prompt("--", draft.prompt)

    def resolve_model(self, model: str) -> str:
        return without_provider(model, "anthropic", "openai", "google")

    def stage(self, stage: Stage) -> Staging:
        model = self.resolve_model(stage.model).removeprefix("custom:")
        custom = {"model": model, "provider": "anthropic", "baseUrl": stage.url, "apiKey": DUMMY_KEY}
        settings = {"cloudSessionSync": False, "customModels": [custom]}
        return Staging(
            env={"FACTORY_HOME_OVERRIDE": str(stage.home), "FACTORY_AIRGAP_ENABLED": "true"},
            files={".factory/settings.json": orjson.dumps(settings).decode()},
            model=f"custom:{model}",
        )

    def shell_step(self, step: Shell) -> Step:
        risk = {"riskLevelReason": "A script can run anything.", "riskLevel": "high"}
        return CallTool("Execute", {"summary": "Run the scripted command", "command": step.command, **risk})
