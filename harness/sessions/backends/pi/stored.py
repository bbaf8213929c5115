"""The session files of pi and Oh My Pi: a header, then a tree of entries whose last is the tip of the live branch."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from harness.parsers._fields import JsonObject, content_text, get_dict, text
from harness.sessions.backends._common import NOT_A_COMMAND, records_in
from harness.sessions.result import Message


def sessions_beside(file: Path, workdir: Path) -> list[tuple[Path, str, str | None]]:
    """The file, id and title of each session of `workdir` in the folder of `file`, the latest first."""
    found = []
    for other in sorted(file.parent.glob("*.jsonl"), key=lambda other: other.stat().st_mtime, reverse=True):
        latest = {entry["type"]: entry for entry in records_in(other) if text(entry.get("type"))}
        session_id, folder = (text(get_dict(latest, "session").get(key)) for key in ("id", "cwd"))
        if session_id and folder and Path(folder).resolve() == workdir.resolve():
            title = get_dict(latest, "session_info").get("name") or get_dict(latest, "title").get("title")
            found.append((other, session_id, text(title) or None))
    return found


def messages_in(file: Path) -> list[Message]:
    tree = {entry["id"]: entry for entry in records_in(file) if "parentId" in entry and text(entry.get("id"))}
    branch, entry_id = [], next(reversed(tree), None)
    while entry := tree.pop(entry_id, None):
        branch.append(get_dict(entry, "message"))
        entry_id = text(entry["parentId"])
    return spoken(reversed(branch))


def spoken(messages: Iterable[JsonObject]) -> list[Message]:
    return [
        Message(message["role"], words.removeprefix(NOT_A_COMMAND))
        for message in messages
        if message.get("role") in ("user", "assistant") and (words := content_text(message.get("content")))
    ]
