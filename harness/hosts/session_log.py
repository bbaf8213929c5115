"""Reading what an interactive session spent from the CLI's own log, which is found by the session's id."""

from __future__ import annotations

import glob
import re
from dataclasses import replace
from datetime import UTC, datetime

import orjson

from harness.adapters._screens import SessionLog
from harness.parsers._fields import JsonObject, text
from harness.parsers._logs import LogFollower
from harness.parsers._reader import OutputReader
from harness.process.folders import scratch_folder
from harness.process.launch import Launch
from harness.scope.planning import Plan


class LoggedSession:
    """Make it before the launch: earlier entries belong to the runs before a resume."""

    def __init__(self, plan: Plan, log: SessionLog) -> None:
        self._log, self._resumed, self._run_id = log, plan.spec.resume, plan.command.run_id
        self._folder = scratch_folder(self._run_id)
        self._began = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def identified(self, launch: Launch) -> Launch:
        """`launch`, with what it takes to know its session's id afterwards."""
        if self._resumed:
            return launch
        folder = orjson.dumps(str(self._folder)).decode()
        naming = [part.format(id=self._run_id, folder=folder) for part in self._log.naming]
        scratch = self._folder if self._log.id_in else launch.scratch
        return replace(launch, argv=[launch.argv[0], *naming, *launch.argv[1:]], scratch=scratch)

    def read_into(self, reader: OutputReader) -> None:
        """Once the CLI has ended, and before its private folder is removed."""
        log, session_id = self._log, self._resumed or self._new_id()
        if session_id is None:
            return
        _feed(reader, {key: value.format(id=session_id, time=self._began) for key, value in log.opening.items()})
        for pattern in log.files:
            paths = reader.parser.context.folder(*log.folder).glob(pattern.format(id=glob.escape(session_id)))
            for path in sorted(paths):
                for entry in LogFollower(path.absolute).new_records():
                    kind = log.types.get(text(entry.get("type")) or "")
                    if kind and (text(entry.get("timestamp")) or "") >= self._began:
                        _feed(reader, {**entry, "type": kind})
        reader.parser.follow()

    def _new_id(self) -> str | None:
        if self._log.id_in is None:
            return self._run_id
        name, pattern = self._log.id_in
        if not (file := self._folder / name).is_file():
            return None
        with file.open(encoding="utf-8", errors="replace") as lines:
            return next((found[1] for line in lines if (found := re.search(pattern, line))), None)


def _feed(reader: OutputReader, record: JsonObject) -> None:
    reader.feed("stdout", orjson.dumps(record) + b"\n")
