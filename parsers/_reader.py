"""Feeding a parser from raw chunks, so that nothing the CLI prints can raise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from orjson import JSONDecodeError, loads

from harness.contract.events import Event
from harness.contract.spec import Stream
from harness.parsers._base import Parser
from harness.parsers._failures import CUT_SHORT, MAX_MESSAGE_CHARACTERS
from harness.parsers._framer import MAX_RECORD_BYTES, LineFramer, salvage


class OutputReader:
    """Bytes in, Events out. How the bytes were split into chunks makes no difference."""

    def __init__(self, parser: Parser, *, listening: bool) -> None:
        self.parser = parser
        self.parse_error: str | None = None
        """The first exception from the parser. Reading goes on with the next record."""
        parser.events = [] if listening else None
        self._stdout = LineFramer(self._warn_of_skip)
        self._stderr = LineFramer(self._warn_of_skip)

    def feed(self, stream: Stream, chunk: bytes) -> None:
        if stream == "stdout":
            self._read_stdout(self._stdout.feed(chunk))
        else:
            self._read_stderr(self._stderr.feed(chunk))

    def close(self, exit_code: int) -> None:
        self._read_stdout(self._stdout.flush())
        self._read_stderr(self._stderr.flush())
        self.guard(self.parser.follow)
        self.guard(self.parser.on_exit, exit_code)
        if self.parser.was_cut and self.parser.completed and self.parser.failure is None:
            self.parser.failed(CUT_SHORT)

    def take_events(self) -> list[Event]:
        events = self.parser.events
        if not events:
            return []
        self.parser.events = []
        return events

    def guard(self, hook: Callable[..., object], *arguments: Any) -> None:
        try:
            hook(*arguments)
        except Exception as error:
            self._note(error)

    def _read_stdout(self, lines: list[bytes]) -> None:
        parser = self.parser
        events, is_json, on_record = parser.events, parser.stdout_is_json, parser.on_record
        for line in lines:  # The hot loop of a run, so `decode` is spelled out in it.
            try:
                record = loads(line) if is_json else None
            except JSONDecodeError:
                record = salvage(line)
            try:
                parser.record = record
                if type(record) is not dict:
                    parser.record = None
                    parser.on_line(line.decode(errors="replace"))
                elif events is None:
                    on_record(record)
                else:
                    before = len(events)
                    on_record(record)
                    if len(events) == before:
                        parser.passed_over()
            except Exception as error:
                self._note(error)
        parser.record = None

    def _read_stderr(self, lines: list[bytes]) -> None:
        for line in lines:
            if decoded := line.decode(errors="replace").rstrip():
                self.parser.stderr_tail.append(decoded[:MAX_MESSAGE_CHARACTERS])
                self.guard(self.parser.on_stderr, decoded)

    def _note(self, error: Exception) -> None:
        self.parse_error = self.parse_error or f"{type(error).__name__}: {error}"

    def _warn_of_skip(self) -> None:
        self.parser.warned(f"skipped a line of output longer than {MAX_RECORD_BYTES >> 20} MiB")
