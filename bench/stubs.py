"""Shell scripts that stand in for Claude Code, so that only harness's own cost is measured."""

from __future__ import annotations

import json
import shlex
from pathlib import Path
from typing import Any

import psutil

from harness import RunSpec

MODEL = "claude-sonnet-4-6"
SESSION = "0f8b1c52-6a53-4d0e-9d55-3f1c0b7a9e21"

_RESULT = {
    "type": "result",
    "subtype": "success",
    "is_error": False,
    "result": "Done.",
    "session_id": SESSION,
    "total_cost_usd": 0.01,
    "usage": {"input_tokens": 100, "output_tokens": 20},
}
FINISH = f"echo {shlex.quote(json.dumps(_RESULT))}"


def agent(folder: Path, *commands: str) -> Path:
    path = folder / "claude"
    path.write_text("\n".join(["#!/bin/sh", *commands, ""]))
    path.chmod(0o755)
    return path


def spec(executable: Path, **fields: Any) -> RunSpec:
    return RunSpec("claude-code", "Go.", executable.parent, executable=executable, **fields)


def own_processes() -> list[psutil.Process]:
    """This process, its fork server and the keepers, but no agent."""
    me = psutil.Process()
    servers = me.children()
    return [me, *servers, *(keeper for server in servers for keeper in server.children())]
