import json
import sys
import textwrap
from pathlib import Path

import pytest

from harness import RunSpec
from harness.workflows.flows.running import run_workflow


class Project:
    """An agent with one subagent, whose workflow `flow` runs on the stand-in."""

    def __init__(self, folder, workdir, executable):
        self.folder, self.workdir, self.executable = folder, workdir, executable
        self.write({"../instructions.md": "Lead.", "../subagents/reviewer/instructions.md": "Review."})

    def write(self, files):
        for name, text in files.items():
            path = (self.folder / "workflows" / name).resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())

    def steps(self, **steps):
        self.write({"flow.yaml": json.dumps({"steps": [_listed(name, step) for name, step in steps.items()]})})

    def program(self, source):
        self.write({"flow/workflow.py": source})

    def spec(self, input="", **fields):
        defaults = {"harness": "claude-code", "executable": self.executable, "agent": self.folder}
        return RunSpec(prompt=input, workdir=self.workdir, timeout_seconds=60, **defaults | fields)

    def run(self, workflow="flow", input="", **given):
        fields = {name: given.pop(name) for name in list(given) if name in RunSpec.__dataclass_fields__}
        return run_workflow(workflow, self.spec(input, **fields), **given)

    @property
    def command(self):
        return [
            "workflow",
            self.folder,
            "flow",
            "-h",
            "claude-code",
            "-d",
            self.workdir,
            "--executable",
            self.executable,
        ]

    @property
    def calls(self):
        file = self.workdir / "calls"
        return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []

    @property
    def prompts(self):
        return [call["prompt"] for call in self.calls]

    def make(self, name):
        (self.workdir / name).touch()


def _listed(name, step):
    return {"name": name, **({"prompt": step} if isinstance(step, str) else step)}


@pytest.fixture
def project(tmp_path, workdir, stub):
    executable = stub.executable(f'exec {sys.executable} -IS {Path(__file__).with_name("stand_in.py")} "$@"')
    return Project(tmp_path / "agent", workdir, executable)
