"""Continue's `cn`."""

import orjson

from harness.adapters._base import Adapter
from harness.adapters._draft import Draft
from harness.adapters._sources import Package
from harness.adapters._stage import DUMMY_KEY, Stage, Staging
from harness.contract.script import CallTool, Shell, Step
from harness.parsers import Parser as ContinueParser


class ContinueCli(Adapter):
    name = "continue-cli"
    executable = "cn"
    parser = ContinueParser
    version = "1.5.47"
    observed = True
    package = Package("npm", "@continuedev/cli", oldest_runtime="18")
    flags = {"resume": ("--fork", "{}")}
    permissions = {"bypass": ("--auto",)}
    stdin_is_file = True
    rehearsal_model = "claude-sonnet-4-6"

    def plan(self, draft: Draft) -> None:
        draft.env["CONTINUE_CLI_TEST_SESSION_ID"] = draft.run_id
        draft.send_prompt(stdin=("-p",), argv=("-p", "--", draft.prompt))

    def stage(self, stage: Stage) -> Staging:
        model = {"name": stage.model, "provider": "anthropic", "model": stage.model, "apiBase": f"{stage.url}/v1"}
        config = {"name": "rehearsal", "version": "1.0.0", "schema": "v1", "models": [model | {"apiKey": DUMMY_KEY}]}
        return Staging(files={".continue/config.yaml": orjson.dumps(config).decode()})

    def shell_step(self, step: Shell) -> Step:
        return CallTool("Bash", {"command": step.command})
