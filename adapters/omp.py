"""Oh My Pi."""

import orjson

from harness.adapters._base import Adapter
from harness.adapters._draft import Draft
from harness.adapters._models import with_provider
from harness.adapters._sources import Package
from harness.adapters._stage import DUMMY_KEY, Stage, Staging
from harness.contract.script import CallTool, Shell, Step
from harness.parsers.omp import OmpParser


class Omp(Adapter):
    name = "omp"
    executable = "omp"
    parser = OmpParser
    version = "18.2.3"
    observed = True
    package = Package("npm", "@oh-my-pi/pi-coding-agent", companions=("bun@1.5.0",), companion_executables=("bun",))
    login_hint = "run `omp` and enter /login, or set the provider's key, such as ANTHROPIC_API_KEY"

    headless_args = ("-p", "--mode", "json")
    interactive_args = ()
    flags = {
        "model": ("--model", "{}"),
        "effort": ("--thinking", "{}"),
        "resume": ("--resume", "{}"),
        "config_file": ("--config", "{}"),
    }
    variables = {"config_home": "PI_CODING_AGENT_DIR"}
    permissions = {
        "read-only": ("--approval-mode", "always-ask"),
        "edit": ("--approval-mode", "write"),
        "bypass": ("--auto-approve",),
    }
    efforts = ("off", "minimal", "low", "medium", "high", "xhigh", "max", "auto")
    instruction_files = (".omp/AGENTS.md", "AGENTS.md", "CLAUDE.md")
    new_instruction_file = "AGENTS.md"
    features = dict.fromkeys(["instructions", "large_prompt", "stdin", "events", "tokens", "cost", "budget"], "native")
    approves_everything = True
    expands_mentions = True

    rehearsal_model = "claude-sonnet-4-6"

    def configure(self, draft: Draft) -> None:
        if draft.instructions:
            draft.args += ["--append-system-prompt", draft.private_file("instructions.md", draft.instructions)]

    def plan(self, draft: Draft) -> None:
        draft.send_prompt(stdin=(), argv=("--", draft.prompt))

    def plan_interactive(self, draft: Draft) -> None:
        draft.open_with_prompt("--", draft.prompt)

    def resolve_model(self, model: str) -> str:
        return with_provider(model)

    def stage(self, stage: Stage) -> Staging:
        models = {"providers": {"anthropic": {"baseUrl": stage.url}, "openai": {"baseUrl": f"{stage.url}/v1"}}}
        quiet = {
            "startup": {"checkUpdate": False, "setupWizard": False},
            "dev": {"autoqa": False},
            "disabledProviders": ["ollama", "llama.cpp", "lm-studio"],  # It would look for them on local ports.
        }
        return Staging(
            env={"ANTHROPIC_API_KEY": DUMMY_KEY, "OPENAI_API_KEY": DUMMY_KEY},
            files={
                ".omp/agent/models.yml": orjson.dumps(models).decode(),
                ".omp/agent/config.yml": orjson.dumps(quiet).decode(),
            },
        )

    def shell_step(self, step: Shell) -> Step:
        return CallTool("bash", {"command": step.command})
