"""Who may use a workdir: many runs that project nothing, or one that projects and the runs nested in it."""

from __future__ import annotations

import os

from .locks import LeaseConflict, Lock, attempts, is_held
from .state import NoteFolder, Place, lock_path, lock_paths, note_folders

TYPE_CHECKING = False  # Importing `typing` would cost more than all the rest.
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .projection import Loan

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
        self._loan: Loan | None = None

    def release(self) -> list[str]:
        """Give everything back, and say what did not simply go back. Idempotent; never raises."""
        loan, self._loan = self._loan, None
        lock, self._lock = self._lock, None
        conflicts = loan.give_back() if loan else []
        if lock:
            lock.remove_if_unused()
        return conflicts


class Recovery:
    """What became of one abandoned lease."""

    def __init__(self, workdir: str, restored: list[str], conflicts: list[str]) -> None:
        self.workdir = workdir
        self.restored = restored
        self.conflicts = conflicts

    def __repr__(self) -> str:
        return f"Recovery({self.workdir!r}, {self.restored!r}, {self.conflicts!r})"


def take(state_dir: str, workdir: str, projections: Sequence[tuple[str, Sequence[str], str]], inherited: str) -> Lease:
    """Lease `workdir`, after finishing any lease that was abandoned there.

    A projection is (default name, candidate names, text): the text goes at the top of the first candidate
    that exists, or else of the default. `inherited` is the caller's HARNESS_LEASE, or "".

    Raises LeaseConflict or OSError, having undone whatever it began.
    """
    place = Place(workdir)
    if inherited and not projections and _is_nested(state_dir, place, inherited):
        return Lease(inherited, None)
    lease = Lease(inherited, _lock_workdir(state_dir, place, exclusive=bool(projections)))
    try:
        lease.notes = _finish_abandoned(state_dir, place)
        if projections:
            from .projection import Loan

            lease._loan = loan = Loan(state_dir, place)
            lease.paths = loan.project(projections)
            lease.token = TOKEN_SEPARATOR.join(filter(None, (inherited, loan.token)))
    except BaseException as error:
        for message in lease.notes + lease.release():
            error.add_note(message)
        raise
    return lease


def recover(state_dir: str) -> list[Recovery]:
    """Finish every abandoned lease, and leave live ones alone."""
    from .recovery import finish_anywhere

    for path in lock_paths(state_dir):
        try:
            Lock(path, os.O_RDWR).remove_if_unused()
        except OSError:
            continue
    outcomes = (finish_anywhere(folder) for folder in note_folders(state_dir))
    return [Recovery(*outcome) for outcome in outcomes if outcome]


def _holder(state_dir: str, place: Place) -> NoteFolder | None:
    """The live lease that projects into this workdir."""
    ours = (folder for folder in note_folders(state_dir) if folder.key == place.key)
    return next((folder for folder in ours if is_held(folder.path)), None)


def _is_nested(state_dir: str, place: Place, inherited: str) -> bool:
    holder = _holder(state_dir, place)
    return holder is not None and holder.token in inherited.split(TOKEN_SEPARATOR)


def _lock_workdir(state_dir: str, place: Place, *, exclusive: bool) -> Lock:
    """A refused lock is a clash only if a run holds it: it may just be on its way to being removed."""
    path = lock_path(state_dir, place.key)
    tries = attempts(path)
    while True:
        next(tries)
        lock = Lock.create(path)
        try:
            if _acquire(lock, place, exclusive=exclusive):
                return lock
        except BaseException:
            lock.remove_if_unused()
            raise
        lock.close()
        if holder := _holder(state_dir, place):
            from .note import describe_holder

            raise LeaseConflict(f"{place.path} holds the instructions of {describe_holder(holder)}")


def _acquire(lock: Lock, place: Place, *, exclusive: bool) -> bool:
    if lock.acquire(exclusive=exclusive):
        return lock.is_current()
    only_sharers = exclusive and lock.acquire(exclusive=False) and lock.is_current()
    if only_sharers:
        raise LeaseConflict(f"{place.path} is in use by another run, which would see these instructions")
    return False


def _finish_abandoned(state_dir: str, place: Place) -> list[str]:
    folders = note_folders(state_dir)
    if not folders:
        return []
    checksum = place.path_checksum()
    suspects = [each for each in folders if each.inode == place.inode or each.path_checksum == checksum]
    if not suspects:
        return []
    from .recovery import finish_here

    return [message for folder in suspects for message in finish_here(folder, place)]
