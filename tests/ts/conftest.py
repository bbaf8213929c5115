import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.scope.spec_data import spec_to_data

SOURCE = Path(__file__).parents[2] / "ts"
PRELUDE = """\
import * as client from "harness-runner";
const given = JSON.parse(process.argv.at(-1));
const report = (value) => console.log(JSON.stringify(value));
const refusal = async (call) => {
  try { await call(); } catch (error) { return [error instanceof client.HarnessError, error.code, error.message]; }
};
"""


class Project:
    """A user's project, outside the checkout, with the client installed from `npm pack`."""

    def __init__(self, folder):
        self.folder = folder / "project"
        self.folder.mkdir()
        copy = shutil.copytree(SOURCE, folder / "ts", ignore=shutil.ignore_patterns("node_modules", "dist"))
        self.execute("npm", "pack", "--offline", "--pack-destination", folder, cwd=copy)
        (self.folder / "package.json").write_text('{"type": "module"}')
        self.execute("npm", "install", "--offline", "--no-audit", *folder.glob("*.tgz"))

    def execute(self, *argv, cwd=None, env=None):
        options = {"cwd": cwd or self.folder, "env": self._environment() | (env or {}), "timeout": 110}
        done = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def compile(self, *files):
        self.execute("tsc", "--strict", "--module", "nodenext", "--target", "es2022", "--skipDefaultLibCheck", *files)

    def evaluate(self, runtime, source, given=None, env=None):
        """What the program gave to `report`."""
        return json.loads(self.execute(*self._argv(runtime, source, given), env=env))

    @contextmanager
    def started(self, runtime, source, given):
        with subprocess.Popen(self._argv(runtime, source, given), env=self._environment()) as process:
            try:
                yield process
            finally:
                process.kill()

    def _argv(self, runtime, source, given):
        (program := self.folder / "program.mjs").write_text(PRELUDE + source)
        return [runtime, program, json.dumps(given, default=_as_client_spec)]

    def _environment(self):
        # conda-forge's tsc is a script that looks for the compiler below CONDA_PREFIX.
        prefix = Path(shutil.which("tsc")).resolve().parents[1]
        return os.environ | {"HARNESS_BIN": str(Path(sys.executable).with_name("harness")), "CONDA_PREFIX": str(prefix)}


def _as_client_spec(spec):
    if isinstance(spec, Path):
        return str(spec)
    data = spec_to_data(spec) | {"env": spec.env}
    return {name.split("_")[0] + name.title().partition("_")[2].replace("_", ""): data[name] for name in data}


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("client"))


@pytest.fixture(params=["node", "bun"])
def runtime(request):
    return request.param
