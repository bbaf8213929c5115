"""An owned process tree that is spoken to in JSON Lines."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import anyio
import orjson

from harness.contract.errors import HarnessError
from harness.contract.result import SubprocOutcome
from harness.parsers._fields import JsonObject
from harness.parsers._framer import MAX_RECORD_BYTES, LineFramer, decode
from harness.process.launch import Launch
from harness.process.steps import Steps
from harness.process.steps_async import AsyncDriver
from harness.scope.scope import Scope
from harness.sessions.supervisor import Supervisor

_SHOWN_BYTES = 200


class Child:
    """Once the first record has come, a line of stdout that is none ends the session, unless `on_line` takes it."""

    def __init__(
        self,
        supervisor: Supervisor,
        on_record: Callable[[JsonObject], object],
        on_line: Callable[[str], object] | None,
        on_stderr: Callable[[bytes], object],
        on_exit: Callable[[Child, SubprocOutcome], object],
    ) -> None:
        self.outcome: SubprocOutcome | None = None
        """Set once the whole tree has ended and the lease is restored."""
        self.may_exit = False
        self._supervisor = supervisor
        self._on_record, self._on_stderr, self._on_exit, self._on_line = on_record, on_stderr, on_exit, on_line
        self._framer = LineFramer(lambda: supervisor.protocol_error(f"a frame is over {MAX_RECORD_BYTES >> 20} MiB"))
        self._has_spoken = False
        self._unsent: deque[memoryview] = deque()
        self._is_input_open = True

    async def start(self, scope: Scope, launch: Launch) -> None:
        """Raises `launch-failed` or `instruction-conflict`."""
        read_end, write_end = os.pipe()
        self._grace_seconds = launch.grace_seconds
        self.process = process = scope.agent_process(replace(launch, stdin=None, stdin_fd=read_end))
        driver = AsyncDriver(self._steps())
        try:
            await driver.advance(until=lambda: process.link.has_started)
            if not process.link.has_started:
                raise HarnessError("launch-failed", process.outcome().launch_error or "it could not be started")
        except BaseException:
            os.close(write_end)
            raise
        finally:
            os.close(read_end)
        self._supervisor.spawn(driver.advance)
        self._supervisor.spawn(lambda: self._write_to(write_end))

    def send(self, record: JsonObject) -> None:
        self._unsent.append(memoryview(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)))
        self._supervisor.notify()

    def end_input(self) -> None:
        """Close its stdin, after what has been sent."""
        self._is_input_open = False
        self._supervisor.notify()

    async def wait(self) -> SubprocOutcome:
        await self._supervisor.until(lambda: self.outcome, outlasts_session=True)
        assert self.outcome is not None
        return self.outcome

    async def stop(self) -> SubprocOutcome:
        """End the tree: the graceful signal, `grace_seconds`, then SIGKILL."""
        self.process.stop("cancelled", "it was stopped")
        return await self.wait()

    async def close(self) -> SubprocOutcome:
        """Give it `grace_seconds` to save its history and exit at the end of its input, then stop it."""
        self.end_input()
        with anyio.move_on_after(self._grace_seconds):
            await self.wait()
        return await self.stop()

    def _steps(self) -> Steps[None]:
        process = self.process
        try:
            yield from process.start()
            while process.is_running:
                for stream, chunk in (yield from process.read()):
                    self._on_stderr(chunk) if stream == "stderr" else self._take(self._framer.feed(chunk))
                self._supervisor.notify()
        except Exception as error:
            self._supervisor.protocol_error(f"its output could not be handled: {error!r}")
            raise
        finally:
            yield from process.close()
            self.outcome = process.outcome() if process.link.report is not None else SubprocOutcome(exit_code=-1)
        if process.link.has_started:
            self._on_exit(self, self.outcome)

    def _take(self, lines: list[bytes]) -> None:
        for line in lines:
            if (record := decode(line)) is not None:
                self._has_spoken = True
                self._on_record(record)
            elif self._on_line is not None:
                self._on_line(line.decode(errors="replace"))
            elif self._has_spoken and line.strip():
                self._supervisor.protocol_error(f"a frame is not a JSON object: {line[:_SHOWN_BYTES]!r}")

    async def _write_to(self, pipe: int) -> None:
        def has_news() -> object:
            return self._unsent or not self._is_input_open or self.outcome

        try:
            os.set_blocking(pipe, False)
            while True:
                await self._supervisor.until(has_news, outlasts_session=True)
                if not self._unsent:
                    return
                await anyio.wait_writable(pipe)
                frame = self._unsent.popleft()
                if rest := frame[os.write(pipe, frame) :]:
                    self._unsent.appendleft(rest)
        except BrokenPipeError:
            pass  # Its exit, or its silence, is what gets reported.
        finally:
            os.close(pipe)
