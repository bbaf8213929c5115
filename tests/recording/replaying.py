"""Playing a case back: through a process that stands in for the CLI, or straight into the parser."""

import json
import shlex
import sqlite3
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest import mock

from harness import RunSpec, SubprocOutcome, run
from harness.budget.budget import Budget
from harness.process.folders import scratch_folder
from harness.runner.output import OutputProcessor
from harness.scope.planning import make_plan
from harness.verification.scenarios.scenario_run import run_with_events
from tests.recording.cases import DATABASE_SUFFIX, FILE_ROOTS, placeholders
from tests.support.processes import wait_until

RUN_ID = "00000000-0000-4000-8000-000000000001"
STREAMS = ("stdout", "stderr")


class Replay:
    """One case, set in `folder`. TMPDIR must be the test's own, since the run's id is always the same."""

    def __init__(self, case, folder):
        self._folder = folder
        self._roots = {"home": folder / "home", "scratch": scratch_folder(RUN_ID), "workdir": folder / "workdir"}
        self._roots["workdir"].mkdir()
        self._places = placeholders(home=self._roots["home"], workdir=self._roots["workdir"], run_id=RUN_ID)
        description = json.loads(self._filled(json.dumps(case.description)))
        self.ending, self.expected = description["ending"], description["expect"]
        self.contents = {self._filled(name): self._filled(text) for name, text in case.contents.items()}
        env = description["spec"].get("env", {}) | {"HOME": str(self._roots["home"])}
        fields = description["spec"] | {"env": env, "inherit_env": False, "timeout_seconds": 60}
        self.spec = RunSpec(case.harness, workdir=self._roots["workdir"], **fields)
        with _fixed_run_id():
            self._plan = make_plan(self.spec)

    def run(self):
        """The result and the Events of a real process that prints the case's output and writes its files."""
        events, spec = [], replace(self.spec, executable=self._make_stub())
        with _fixed_run_id():
            if self.ending == "timed-out":
                return run_with_events(spec)
            cancel = threading.Event()
            if self.ending == "cancelled":
                threading.Thread(target=lambda: wait_until((self._folder / "played").exists) and cancel.set()).start()
            return run(replace(spec, on_event=events.append, cancel=cancel)), events

    def parse(self, contents, split=lambda data: [data]):
        """The result and the Events of these contents, with no process. `split` cuts a stream into chunks."""
        reading = OutputProcessor(self._plan, self._plan.command.env, Budget(), listening=True)
        _write_files(contents, self._roots)
        for stream in STREAMS:
            for chunk in split(contents[stream].encode()):
                reading.feed(stream, chunk)
        stopped = isinstance(self.ending, str)
        outcome = (
            SubprocOutcome(exit_code=-1, termination=self.ending) if stopped else SubprocOutcome(exit_code=self.ending)
        )
        reading.close(outcome.exit_code)
        return reading.result(outcome, None), reading.take_events()

    def _make_stub(self):
        waiting = {root: self._folder / "waiting" / root for root in FILE_ROOTS}
        _write_files(self.contents, waiting)
        commands = [
            f"mkdir -p {_word(self._roots[root])} && cp -R {_word(folder)}/. {_word(self._roots[root])}"
            for root, folder in waiting.items()
            if folder.exists()
        ]
        for number, stream in enumerate(STREAMS, 1):
            (self._folder / stream).write_bytes(self.contents[stream].encode())
            commands.append(f"cat {_word(self._folder / stream)} >&{number}")
        commands += ["trap - TERM INT", f": > {_word(self._folder / 'played')}"]
        commands.append("exec sleep 60" if isinstance(self.ending, str) else f"exit {self.ending}")
        stub = self._folder / "stub"
        stub.write_text("\n".join(["#!/bin/sh", "PATH=/usr/bin:/bin", "trap '' TERM INT", *commands, ""]))
        stub.chmod(0o755)
        return stub

    def _filled(self, text):
        for placeholder, value in self._places.items():
            text = text.replace(placeholder, value)
        return text


def _fixed_run_id():
    return mock.patch("harness.scope.planning._new_uuid", lambda: RUN_ID)


def _word(path):
    return shlex.quote(str(path))


def _write_files(contents, roots):
    for name in contents.keys() - STREAMS:
        root, _, below = name.partition("/")
        path = Path(roots[root], below.removesuffix(DATABASE_SUFFIX))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if name.endswith(DATABASE_SUFFIX):
            with closing(sqlite3.connect(path)) as database:
                database.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; {contents[name]}")
        else:
            path.write_bytes(contents[name].encode())
