"""Leasing a workdir: putting a run's instructions into its files, and restoring them whatever happens.

Every run takes a lease. One that projects (writes) nothing shares the workdir's lock. One that projects holds the
lock alone, so that no other run reads its instructions; only runs nested in it, which inherit its token, may enter.

A projecting lease passes through these states, and the disk always shows which:

    claimed     its folder under notes/ exists and is locked; the workdir is untouched
    noted       the originals and the note that says how to undo it all are flushed to that folder
    projected   each file has been hidden from git, and replaced, atomically, by one with our block at the top
    restored    each block is out again, also of git's index; then the note is removed, and then the backups

If the holder dies, the kernel drops its locks. The next run in that workdir, or `harness recover`, finds an unlocked
folder: with a note it restores, and without one it only removes the folder. Restoring can be repeated from any point.

Nearly every lease projects nothing. That path is this file and `state`; the others are imported only when needed.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..locks import PRIVATE_FILE, Lock, attempts, is_locked
from .state import LeaseConflict as LeaseConflict
from .state import NoteFolder, Restoration, WorkdirId, lock_path, lock_paths, make_private_folder, note_folders

TYPE_CHECKING = False  # Importing `typing` would cost more than all the rest.
if TYPE_CHECKING:
    from .projection import Projection

TOKEN_SEPARATOR = ":"


class Lease:
    """A run's claim on its workdir, from `take` until `release` or the death of the process."""

    def __init__(self, inherited: str, lock: Lock | None) -> None:
        self.token = inherited
        """The agent's HARNESS_LEASE: the tokens of all the projecting leases that it runs under."""
        self.paths: list[str] = []
        """The files projected."""
        self.notes: list[str] = []
        """What the user should hear about abandoned leases that were finished on the way."""
        self._lock = lock
        self._projection: Projection | None = None

    def release(self) -> list[str]:
        """Restore the files, and say which need a person's attention. It can be repeated, and never raises."""
        projection, self._projection = self._projection, None
        lock, self._lock = self._lock, None
        conflicts = projection.restore() if projection else []
        if lock:
            lock.remove_if_unused()
        return conflicts


def take(
    state_dir: str,
    workdir: str,
    projections: Sequence[tuple[str, Sequence[str], str]],
    inherited: str,
    git_variables: Mapping[str, str] | None = None,
) -> Lease:
    """Lease `workdir`, after finishing any lease that was abandoned there.

    A projection is (default name, candidate names, text): the text goes at the top of the first candidate
    that exists, or else of the default. `inherited` is the caller's HARNESS_LEASE, or "". `git_variables` are
    what git needs of the caller's environment.

    Raises LeaseConflict or OSError, having undone whatever it began.
    """
    workdir_id = WorkdirId(workdir)
    if inherited and not projections and _is_nested(state_dir, workdir_id, inherited):
        return Lease(inherited, None)
    lease = Lease(inherited, _lock_workdir(state_dir, workdir_id, exclusive=bool(projections)))
    try:
        lease.notes = _finish_abandoned(state_dir, workdir_id)
        if projections:
            from .projection import Projection

            lease._projection = projection = Projection(state_dir, workdir_id)
            lease.paths = projection.project(projections, git_variables or {})
            lease.token = TOKEN_SEPARATOR.join(filter(None, (inherited, projection.token)))
    except BaseException as error:
        for message in lease.notes + lease.release():
            error.add_note(message)
        raise
    return lease


def recover(state_dir: str) -> list[Restoration]:
    """Finish every abandoned lease, and leave live ones alone. What cannot be finished is among the conflicts."""
    from .recovery import finish_anywhere

    for path in lock_paths(state_dir):
        with suppress(OSError):
            Lock(path, os.O_RDWR).remove_if_unused()
    return list(filter(None, map(finish_anywhere, note_folders(state_dir))))


def _holder(state_dir: str, workdir_id: WorkdirId) -> NoteFolder | None:
    """The live lease that projects into this workdir."""
    ours = (folder for folder in note_folders(state_dir) if folder.key == workdir_id.key)
    return next((folder for folder in ours if is_locked(folder.path)), None)


def _is_nested(state_dir: str, workdir_id: WorkdirId, inherited: str) -> bool:
    holder = _holder(state_dir, workdir_id)
    return holder is not None and holder.token in inherited.split(TOKEN_SEPARATOR)


def _lock_workdir(state_dir: str, workdir_id: WorkdirId, *, exclusive: bool) -> Lock:
    """A refused lock is a clash only if a run holds it: it may just be on its way to being removed."""
    path = lock_path(state_dir, workdir_id.key)
    tries = attempts(path)
    while True:
        next(tries)
        lock = _open_lock_file(path)
        try:
            if _acquire(lock, workdir_id, exclusive=exclusive):
                return lock
        except BaseException:
            lock.remove_if_unused()
            raise
        os.close(lock.fd)
        if holder := _holder(state_dir, workdir_id):
            from .note import describe_holder

            raise LeaseConflict(f"{workdir_id.path} holds the instructions of {describe_holder(holder)}")


def _open_lock_file(path: str) -> Lock:
    try:
        make_private_folder(os.path.dirname(path))
        lock = Lock(path, os.O_RDWR | os.O_CREAT)
    except OSError:
        if not os.path.exists(path):
            raise
        return Lock(path)  # A sandboxed nested run can still share its parent's lock.
    with suppress(OSError):
        os.fchmod(lock.fd, PRIVATE_FILE)  # Whatever the umask.
    return lock


def _acquire(lock: Lock, workdir_id: WorkdirId, *, exclusive: bool) -> bool:
    if lock.acquire(exclusive=exclusive):
        return lock.is_current()
    only_sharers = exclusive and lock.acquire(exclusive=False) and lock.is_current()
    if only_sharers:
        raise LeaseConflict(f"{workdir_id.path} is in use by another run, which would see these instructions")
    return False


def _finish_abandoned(state_dir: str, workdir_id: WorkdirId) -> list[str]:
    folders = note_folders(state_dir)
    if not folders:
        return []
    checksum = workdir_id.path_checksum()
    suspects = [each for each in folders if each.inode == workdir_id.inode or each.path_checksum == checksum]
    if not suspects:
        return []
    from .recovery import finish_here

    return [message for folder in suspects for message in finish_here(folder, workdir_id)]
