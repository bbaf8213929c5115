"""Where records are, and what is in one."""

from __future__ import annotations

import os
from pathlib import Path

from harness.contract.checks import invalid
from harness.contract.spec import StrPath
from harness.process.folders import data_folder

FORMAT_VERSION = 1

INDEX = "record.json"
RESULT = "result.json"
EVENTS = "events.jsonl"
"""Its writer holds its lock, which is how a live run is known."""
CALLS = "calls.jsonl"
"""Only a job that had a gateway has it."""
STREAMS = {"stdout": "stdout.log", "stderr": "stderr.log"}


def records_folder(chosen: StrPath | bool | None) -> Path:
    """The folder that holds a folder for each run: the one chosen, or else the default."""
    if chosen is None or isinstance(chosen, bool):
        return data_folder() / "runs"
    if not os.fspath(chosen).strip():
        invalid("record", "is empty")
    return Path(os.path.abspath(os.path.expanduser(chosen)))
