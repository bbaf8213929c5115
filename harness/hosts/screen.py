"""A terminal's screen, kept by pyte, with what agents' interfaces need beyond a VT220."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyte
from pyte.screens import Margins

# pyte would print these, or take them for others: device and application strings, and control sequences that have
# one of `<=>` in front, a `:` or an intermediate byte within, or are private and neither set a mode nor erase.
_UNKNOWN = re.compile(
    r"\x1b[P_^X].*?(?:\x1b\\|\x07)"
    r"|\x1b\[(?:[<=>][0-?]*[ -/]*[@-~]|[0-?]*[ -/]+[@-~]|[0-9;]*:[0-?]*[@-~]|\?[0-9;]*(?![hlJK])[@-~])",
    re.DOTALL,
)
_UNFINISHED = re.compile(r"\x1b(?:\[[ -?]{0,100}|[P_^X][^\x1b\x07]{0,4096}\x1b?)?\Z")
_CONTROL_SEQUENCE = re.compile(r"(\x1b\[[0-?]*[@-~])")
_ALTERNATE_SCREEN = 1049


class Screen:
    def __init__(self, columns: int, rows: int, reply: Callable[[str], object]) -> None:
        """`reply` gets the answers to the program's queries, such as for the cursor's position."""
        self._grid = _Grid(columns, rows, reply)
        self._stream = _Stream(self._grid)
        self._held_back = ""

    def feed(self, output: str) -> None:
        output = self._held_back + output
        end = found.start() if (found := _UNFINISHED.search(output)) else len(output)
        self._held_back = output[end:]
        for piece in _CONTROL_SEQUENCE.split(_UNKNOWN.sub("", output[:end])):
            with suppress(Exception):  # pyte raises at parameters that it does not expect. A terminal ignores them.
                self._stream.feed(piece)

    def text(self) -> str:
        """With no space at the end of a line, and no blank line at the end."""
        columns, rows = range(self._grid.columns), (self._grid.buffer[row] for row in range(self._grid.lines))
        return "\n".join("".join(row[column].data for column in columns).rstrip() for row in rows).rstrip()


class _Grid(pyte.Screen):
    def __init__(self, columns: int, rows: int, reply: Callable[[str], object]) -> None:
        super().__init__(columns, rows)
        self._reply = reply
        self._last_drawn = ""
        self._main_screen: tuple[dict[int, Any], int, int] | None = None

    def write_process_input(self, data: str) -> None:
        self._reply(data)

    def draw(self, data: str) -> None:
        for character in data:  # pyte drops all that follows a character with no width, such as an emoji's selector.
            super().draw(character)
            self._last_drawn = character

    def repeat(self, count: int) -> None:
        self.draw(self._last_drawn * (count or 1))

    def tab_forward(self, count: int) -> None:
        for _ in range(count or 1):
            self.tab()

    def tab_back(self, count: int) -> None:
        for _ in range(count or 1):
            self.cursor.x = max((stop for stop in self.tabstops if stop < self.cursor.x), default=0)

    def save_place(self, _: int) -> None:
        self.save_cursor()

    def restore_place(self, _: int) -> None:
        self.restore_cursor()

    def erase_in_display(self, how: int = 0, *rest: Any, **options: Any) -> None:
        if how != 3:  # That is only the lines which have scrolled off.
            super().erase_in_display(how, *rest, **options)

    def set_mode(self, *modes: int, **options: bool) -> None:
        super().set_mode(*modes, **options)
        if _ALTERNATE_SCREEN in modes:
            self._main_screen = self._main_screen or (dict(self.buffer), self.cursor.x, self.cursor.y)
            self.buffer.clear()

    def reset_mode(self, *modes: int, **options: bool) -> None:
        super().reset_mode(*modes, **options)
        if _ALTERNATE_SCREEN in modes and self._main_screen:
            (rows, self.cursor.x, self.cursor.y), self._main_screen = self._main_screen, None
            self.buffer.clear()
            self.buffer.update(rows)

    def scroll_up(self, count: int) -> None:
        self._at_top_margin(self.delete_lines, count)

    def scroll_down(self, count: int) -> None:
        self._at_top_margin(self.insert_lines, count)

    def delete_lines(self, count: int | None = None) -> None:
        for row in range(self.lines):  # pyte leaves a row as it was if the one to move there was never written.
            self.buffer[row]
        super().delete_lines(count)

    def _at_top_margin(self, shift: Callable[[int], None], count: int) -> None:
        place = self.cursor.x, self.cursor.y
        self.cursor.y = (self.margins or Margins(0, 0)).top
        shift(count)
        self.cursor.x, self.cursor.y = place


class _Stream(pyte.Stream):
    csi = pyte.Stream.csi | {
        "I": "tab_forward",
        "S": "scroll_up",
        "T": "scroll_down",
        "Z": "tab_back",
        "`": "cursor_to_column",
        "b": "repeat",
        "s": "save_place",
        "u": "restore_place",
    }
    events = pyte.Stream.events | set(csi.values())
