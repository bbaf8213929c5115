"""Reading what an interactive session spent from the CLI's own log, which is found by the session's id."""

from __future__ import annotations

import glob
from datetime import datetime

import orjson

from harness.adapters._screens import SessionLog
from harness.parsers._fields import Record, text
from harness.parsers._logs import LogFollower
from harness.parsers._reader import OutputReader


def read_session_log(reader: OutputReader, log: SessionLog, session_id: str, began: datetime) -> None:
    """Entries from before `began` belong to the runs before a resume."""
    time = began.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    _feed(reader, {key: value.format(id=session_id, time=time) for key, value in log.opening.items()})
    for pattern in log.files:
        for path in sorted(reader.parser.context.folder(*log.folder).glob(pattern.format(id=glob.escape(session_id)))):
            for entry in LogFollower(path.absolute).new_records():
                kind = log.types.get(text(entry.get("type")) or "")
                if kind and (text(entry.get("timestamp")) or "") >= time:
                    _feed(reader, {**entry, "type": kind})
    reader.parser.follow()


def _feed(reader: OutputReader, record: Record) -> None:
    reader.feed("stdout", orjson.dumps(record) + b"\n")
