"""Qwen Code."""

import orjson

from harness.adapters._base import Adapter
from harness.adapters._draft import Draft, fits_in_argv
from harness.adapters._sources import Package
from harness.adapters._stage import DUMMY_KEY, Stage, Staging
from harness.contract.script import CallTool, Shell, Step
from harness.parsers import Parser as QwenParser

_DEFAULTS_VARIABLE = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
# Each of these starts another agent, which has a shell, after the answer.
_NO_MEMORY_AGENTS = {"enableManagedAutoMemory": False, "enableManagedAutoDream": False, "enableAutoSkill": False}


class Qwen(Adapter):
    name = "qwen"
    executable = "qwen"
    parser = QwenParser
    version = "0.24.4"
    observed = True
    package = Package("npm", "@qwen-code/qwen-code", oldest_runtime="22")
    login_hint = "run `qwen` and enter /auth, or set OPENAI_API_KEY, OPENAI_BASE_URL and OPENAI_MODEL"

    headless_args = ("--output-format", "stream-json")
    interactive_args = ()
    flags = {"model": ("--model", "{}"), "resume": ("--resume", "{}")}
    variables = {"config_home": "QWEN_HOME"}
    permissions = {
        "read-only": ("--approval-mode", "plan"),
        "edit": ("--approval-mode", "auto-edit"),
        "bypass": ("--yolo",),
    }
    instruction_files = ("QWEN.md", "AGENTS.md")
    features = {
        **dict.fromkeys(["instructions", "output_schema", "large_prompt", "stdin", "events", "tokens"], "native"),
        "budget": "native",
        "cost": "emulated",
    }
    expands_mentions = True

    rehearsal_model = "gpt-5.4"

    def configure(self, draft: Draft) -> None:
        if draft.instructions and fits_in_argv(draft.instructions):
            draft.args.append(f"--append-system-prompt={draft.instructions}")
        elif draft.instructions:
            draft.lease_instructions(draft.instructions)
        if draft.prompt.startswith("/"):  # A known command would run locally; after a space it is text.
            draft.prompt = f" {draft.prompt}"

    def plan(self, draft: Draft) -> None:
        if draft.schema is not None:
            draft.args += ["--json-schema", orjson.dumps(draft.schema).decode()]
        draft.send_prompt(stdin=(), argv=(f"--prompt={draft.prompt}",))  # A prompt after `--` is dropped.

    def plan_interactive(self, draft: Draft) -> None:
        draft.open_with_prompt(f"--prompt-interactive={draft.prompt}")

    def stage(self, stage: Stage) -> Staging:
        settings = {
            "security": {"auth": {"selectedType": "openai"}},
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "memory": _NO_MEMORY_AGENTS,
        }
        # Without its relaunch, which only raises Node's heap limit, it starts in half the time.
        env = {"OPENAI_BASE_URL": f"{stage.url}/v1", "OPENAI_API_KEY": DUMMY_KEY, "QWEN_CODE_NO_RELAUNCH": "true"}
        return Staging(env=env, files={".qwen/settings.json": orjson.dumps(settings).decode()})

    def shell_step(self, step: Shell) -> Step:
        return CallTool("run_shell_command", {"command": step.command})
