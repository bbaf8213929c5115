"""A run with an endpoint, in three processes: the model server, the agent, and this one, which has the gateway."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from bench import stubs
from bench.model_client import Json
from harness import Endpoint, RunResult, run

PASSED_THROUGH, TRANSLATED = "openai-chat", "anthropic"
"""What the agent speaks. The server speaks Chat Completions."""

_CHECKOUT = Path(__file__).parents[1]
_KEY = "a-key-that-is-long-enough-to-be-looked-for-in-replies"


def gateway_run(
    folder: Path, measurement: Callable[..., Json], api: str, *, record: bool = False, **settings: int
) -> tuple[Json, RunResult]:
    """What `measurement`, a function of `bench.model_client`, saw as the run's agent. Raises if the run failed."""
    output, serve = folder / "measured.json", [sys.executable, "-m", "bench.chat_server"]
    with subprocess.Popen(serve, cwd=_CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout is not None
        url = server.stdout.readline().strip()
        arguments = json.dumps([measurement.__name__, api, url, os.getpid(), str(output), settings])
        client = shlex.join([sys.executable, "-m", "bench.model_client", arguments])
        spec = stubs.spec(
            stubs.agent(folder, f"cd {shlex.quote(str(_CHECKOUT))} && {client} && {stubs.FINISH}"),
            model="words",
            endpoint=Endpoint(f"{url}/v1", key_env="MODEL_KEY"),
            env={"MODEL_KEY": _KEY},
            record=folder / "records" if record else False,
            timeout_seconds=300,
        )
        result = run(spec).raise_for_status()
    return json.loads(output.read_text()), result
