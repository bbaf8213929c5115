"""A run as a person sees it: what the agent says and does, on stderr, and then its answer, on stdout."""

from __future__ import annotations

import json
import os

from harness.adapters._registry import get_adapter
from harness.cli.hints import runnable
from harness.cli.output import STDERR, STDOUT
from harness.cli.summary import print_summary
from harness.cli.text import Styled, one_line
from harness.contract.events import Event
from harness.contract.result import RunResult
from harness.contract.spec import StrPath

# The argument that best says what a tool call does, under the names that the CLIs give it.
_TELLING_ARGUMENTS = ("command", "cmd", "file_path", "filePath", "path", "pattern", "url", "query", "description")


class Progress:
    """`show` is a run's `on_event`; `conclude` takes its result."""

    def __init__(self) -> None:
        self._message: list[str] = []
        """The pieces of the main agent's latest message."""
        self._is_speaking = False
        self._is_mid_line = False
        self._holds_return = False
        self._warnings: set[str] = set()

    def show(self, event: Event) -> None:
        match event:
            case Event(kind="text", subagent=None, text=str(text)):
                self._say(text, continues=event.delta and self._is_speaking)
            case Event(kind="tool_call"):
                self._show_call(event)
            case Event(kind="tool_result"):
                self._show_result(event)
            case Event(kind="warning", text=str(text)):
                self._warnings.add(text)
                self._line(Styled(f"! {runnable(text)}", "yellow"))
            case Event(kind="error", failure=failure) if failure is not None:
                self._line(Styled(one_line(runnable(f"! {failure}"), STDERR.width), "yellow"))

    def conclude(self, result: RunResult, record: StrPath | bool | None = None) -> None:
        self._end_message()
        answer = (result.text or "") if result.data is None else json.dumps(result.data, indent=2)
        was_shown = answer.strip() == "".join(self._message).strip()
        if result.ok and answer and not (was_shown and os.path.sameopenfile(STDOUT.fd, STDERR.fd)):
            STDOUT.line(answer.removesuffix("\n"))
        elif answer and not was_shown and answer not in str(result.failure):
            STDERR.line(answer.removesuffix("\n"))
        print_summary(result, record=record, already_shown=self._warnings)
        if _needs_advice_to_sign_in(result):
            from harness.installation.doctor import how_to_sign_in

            STDERR.line(runnable(how_to_sign_in(get_adapter(result.harness))))

    def _say(self, text: str, *, continues: bool) -> None:
        if not continues:
            self._end_message()
            self._message = []
        self._is_speaking = True
        self._message.append(text)
        # A CRLF may be split between two pieces.
        text = "\r" * self._holds_return + text
        self._holds_return = text.endswith("\r")
        if text := text.removesuffix("\r"):
            STDERR.write(text)
            self._is_mid_line = not text.endswith("\n")

    def _show_call(self, event: Event) -> None:
        indent, tool = "  " if event.subagent else "", one_line(event.tool or "tool", 40)
        detail = one_line(_gist(event), max(20, STDERR.width - len(indent + tool) - 3))
        self._line(Styled(f"{indent}● ", "cyan"), Styled(tool, "bold"), f" {detail}".rstrip())

    def _show_result(self, event: Event) -> None:
        text = (event.text or "").strip() or ("failed" if event.is_error else "")
        if not text:
            return
        indent, further_lines = "    " if event.subagent else "  ", text.count("\n")
        more = f" (+{further_lines} line{'s' * (further_lines > 1)})" if further_lines else ""
        first = one_line(text.partition("\n")[0], max(20, STDERR.width - len(indent + more) - 2))
        mark, style = ("✗", "red") if event.is_error else ("└", "dim")
        self._line(Styled(f"{indent}{mark} {first}{more}", style))

    def _line(self, *parts: str | Styled) -> None:
        self._end_message()
        STDERR.line(*parts)

    def _end_message(self) -> None:
        if self._is_mid_line:
            STDERR.line()
        self._is_speaking = self._is_mid_line = self._holds_return = False


def _gist(event: Event) -> str:
    if event.command or (event.paths and event.tool_kind != "search"):
        return event.command or " ".join(event.paths)
    arguments = event.input or {}
    for name in _TELLING_ARGUMENTS:
        if isinstance(value := arguments.get(name), str):
            return value
    return json.dumps(arguments, ensure_ascii=False) if arguments else ""


def _needs_advice_to_sign_in(result: RunResult) -> bool:
    """An endpoint or a script that refuses a key has nothing to do with the CLI's own account."""
    if result.failure is None or result.failure.kind != "auth" or result.rehearsal or result.usage.source == "gateway":
        return False
    return get_adapter(result.harness).login_hint not in result.failure.message
