"""The write-ahead note: all that is needed to undo a lease, on the disk before the workdir is touched."""

import json
import os
from contextlib import suppress
from typing import NamedTuple

from .files import Metadata, read_bytes, save_private, sync_folder
from .state import LeaseConflict, NoteFolder

VERSION = 1


class Entry(NamedTuple):
    """One leased file, as it was found."""

    name: str  # Relative to the workdir, with no symlink among its folders.
    text: str
    metadata: Metadata | None  # None if there was no such file.
    link_target: str | None


class Note(NamedTuple):
    workdir: str
    mount_point: str
    pid: int
    mark: str
    new_folders: list[str]  # Parents first.
    entries: list[Entry]


class Backups(NamedTuple):
    """The paths, beside the note, of what may be saved for one entry."""

    original: str
    hard_link: str
    merged: str
    git: str

    @classmethod
    def of(cls, folder: NoteFolder, index: int) -> "Backups":
        return cls(*(os.path.join(folder.path, f"{index}.{field}") for field in cls._fields))


def write_note(folder: NoteFolder, note: Note) -> None:
    entries = [entry._asdict() | {"metadata": entry.metadata and entry.metadata._asdict()} for entry in note.entries]
    fields = {"version": VERSION} | note._asdict() | {"entries": entries}
    save_private(folder.note, json.dumps(fields, indent=1).encode())
    sync_ancestors(folder.path)


def read_note(folder: NoteFolder) -> Note:
    """Raises LeaseConflict for a note that this version cannot act on."""
    try:
        fields = json.loads(read_bytes(folder.note))
        version = fields.pop("version")
        if version > VERSION:
            raise LeaseConflict(
                f"the lease note {folder.note} has format version {version}, and this harness reads "
                f"version {VERSION}: run `harness recover` with a newer harness"
            )
        entries = [
            Entry(**entry | {"metadata": entry["metadata"] and Metadata(**entry["metadata"])})
            for entry in fields.pop("entries")
        ]
        return Note(**fields, entries=entries)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise LeaseConflict(
            f"the lease note {folder.note} is damaged: put back any *.original file beside it by hand, "
            "then delete its folder"
        ) from error


def discard_note(folder: NoteFolder) -> None:
    """Remove the note, which ends the lease, and only then the backups that it relies on."""
    if os.path.lexists(folder.note):
        os.unlink(folder.note)
    with suppress(OSError):  # Any later recovery clears a folder that has no note.
        sync_folder(folder.path)
        for name in os.listdir(folder.path):
            os.unlink(os.path.join(folder.path, name))
        os.rmdir(folder.path)


def sync_ancestors(path: str) -> None:
    """Make `<state folder>/<kind>/<name>` survive a power cut: all three may be new."""
    for _ in range(3):
        path = os.path.dirname(os.path.abspath(path))
        sync_folder(path)


def describe_holder(folder: NoteFolder) -> str:
    try:
        note = read_note(folder)
    except (OSError, LeaseConflict):
        return "another run"
    return f"another run (process {note.pid}, in {', '.join(entry.name for entry in note.entries)})"
