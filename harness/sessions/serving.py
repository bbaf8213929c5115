"""Feeding a `Service` the JSON Lines of standard input."""

from __future__ import annotations

import asyncio
import json
import threading
from contextlib import suppress
from typing import BinaryIO

import anyio

from harness.contract.checks import invalid
from harness.contract.errors import HarnessError
from harness.sessions.service import Data, Service

MAX_REQUEST_BYTES = 64 << 20


async def serve_stdin(service: Service, cancel: threading.Event) -> None:
    """An empty line in the queue is the end: of stdin, or by a signal."""
    lines: asyncio.Queue[bytes] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def put(line: bytes) -> None:
        with suppress(RuntimeError):  # The loop has ended.
            loop.call_soon_threadsafe(lines.put_nowait, line)

    def read() -> None:
        with suppress(OSError), open(0, "rb", closefd=False) as stdin:
            while line := _read_line(stdin):
                put(line)
        cancel.set()

    def await_end() -> None:
        cancel.wait()
        put(b"")

    for watch in (read, await_end):
        threading.Thread(target=watch, daemon=True).start()
    async with anyio.create_task_group() as group:
        while line := await lines.get():
            if line.strip():
                group.start_soon(_handle, service, line)
                await asyncio.sleep(0)  # It begins before the end of input can overtake it.
        await service.close()
        group.cancel_scope.cancel()


async def _handle(service: Service, line: bytes) -> None:
    try:
        await service.handle(_decode(line))
    except HarnessError as error:
        service.refuse(None, error)


def _read_line(stdin: BinaryIO) -> bytes:
    """Of a line that is too long, the rest is dropped."""
    rest = line = stdin.readline(MAX_REQUEST_BYTES + 1)
    while rest and not rest.endswith(b"\n") and len(line) > MAX_REQUEST_BYTES:
        rest = stdin.readline(MAX_REQUEST_BYTES)
    return line


def _decode(line: bytes) -> Data:
    if len(line) > MAX_REQUEST_BYTES:
        invalid("request", f"is over the limit of {MAX_REQUEST_BYTES >> 20} MiB")
    try:
        request = json.loads(line)
    except (ValueError, RecursionError) as error:
        invalid("request", f"is not valid JSON: {error}")
    return request if isinstance(request, dict) else invalid("request", "must be a JSON object")
