"""Finishing leases whose holders died.

Recovery never takes a workdir's lock, so it cannot make a run clash. It shares the lock on the note's
folder, which proves the holder dead, and those who come to finish the same lease queue on the note itself.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ..locks import Lock
from .block import Block
from .files import opened_folder, slot_at
from .note import Note, discard_note, read_note
from .repository import show_to_git
from .restoration import LeasedFile, restore_all, unfinished
from .state import LeaseConflict, NoteFolder, Restoration, WorkdirId


def finish_here(folder: NoteFolder, workdir_id: WorkdirId) -> list[str]:
    """Finish this lease if it was abandoned in the workdir, whose lock the caller holds."""
    workdir = os.path.realpath(workdir_id.path)
    # With the workdir's lock free, a holder that still seems alive is in the middle of dying.
    with _abandoned(folder, wait=folder.key == workdir_id.key) as note:
        outcome = _restore_if_in(workdir, folder, note) if note else None
    if outcome is None:
        return []
    restored = [f"{path} was restored after an earlier run was cut short" for path in outcome.restored]
    return [*restored, *outcome.conflicts]


def finish_anywhere(folder: NoteFolder) -> Restoration | None:
    """Finish this lease if it was abandoned. The workdir is "" if the note cannot be read."""
    workdir = ""
    try:
        with _abandoned(folder, wait=False) as note:
            if note is None:
                return None
            workdir = note.workdir
            outcomes = (_restore_if_in(path, folder, note) for path in _likely_paths(folder, note))
            return next(filter(None, outcomes), None) or _give_up(folder, note)
    except LeaseConflict as conflict:
        return Restoration(workdir, [], [str(conflict)])
    except OSError as error:
        return Restoration(workdir, [], [unfinished(folder, workdir or "a workdir", error)])


@contextmanager
def _abandoned(folder: NoteFolder, *, wait: bool) -> Iterator[Note | None]:
    """The note, for the caller alone; None if its holder lives or there is nothing left to do."""
    with ExitStack() as held:
        note = None
        with suppress(FileNotFoundError):
            note = _claim(folder, held, wait=wait)
        yield note


def _claim(folder: NoteFolder, held: ExitStack, *, wait: bool) -> Note | None:
    life = held.enter_context(Lock(folder.path))
    if wait:
        life.wait(exclusive=False)
    elif not life.acquire(exclusive=False):
        return None
    if not os.path.lexists(folder.note):  # Its holder died before touching the workdir, or after leaving it.
        discard_note(folder)
        return None
    held.enter_context(Lock(folder.note, os.O_RDWR)).wait(exclusive=True)
    return read_note(folder)


def _likely_paths(folder: NoteFolder, note: Note) -> Iterator[str]:
    """Where the workdir was, then where it would be if it was only renamed."""
    if os.path.isdir(note.workdir):
        yield note.workdir
    with suppress(OSError), os.scandir(os.path.dirname(note.workdir)) as siblings:
        yield from [
            each.path for each in siblings if each.inode() == folder.inode and each.is_dir(follow_symlinks=False)
        ]


def _restore_if_in(workdir: str, folder: NoteFolder, note: Note) -> Restoration | None:
    """Paths and inodes are both reused. When only one matches, the block's mark decides."""
    with opened_folder(workdir) as root:
        unmoved = workdir == note.workdir and os.fstat(root).st_ino == folder.inode
        if unmoved or _has_block(root, folder, note):
            return restore_all(folder, note, root, workdir)
    return None


def _has_block(root: int, folder: NoteFolder, note: Note) -> bool:
    for entry in note.entries:
        with slot_at(root, entry.name, folder.token) as slot:
            file = slot.read() if slot else None
        if file and Block(note.mark, entry.text).has_marker_in(file.content):
            return True
    return False


def _give_up(folder: NoteFolder, note: Note) -> Restoration:
    """End the lease of a workdir that is gone, unless its whole filesystem may come back."""
    if not os.path.ismount(note.mount_point):
        raise LeaseConflict(
            f"{note.workdir} cannot be restored while {note.mount_point} is not mounted: mount it and run "
            f"`harness recover` again, or delete {folder.path} if it is gone for good"
        )
    files = [LeasedFile(folder, note, index, note.workdir) for index in range(len(note.entries))]
    conflicts = [
        f"{file.path} cannot be restored, as its workdir was deleted or moved; {file.keep_original()}"
        for file in files
        if file.entry.metadata
    ]
    for index in range(len(note.entries)):  # Its repository may have outlived it.
        conflicts += show_to_git(folder, note, index, note.workdir)
    discard_note(folder)
    return Restoration(note.workdir, [], conflicts)
