"""Putting instructions into a workdir: inspect everything, write the note, and only then change files."""

import os
from binascii import crc32
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from ..locks import Lock
from .block import Block
from .files import MAX_FILE_BYTES, File, Metadata, Slot, if_available, opened_folder, save_private, slot_at
from .note import Backups, Entry, Note, discard_note, write_note
from .repository import hide_from_git
from .restoration import restore_all, unfinished
from .state import LeaseConflict, NoteFolder, WorkdirId, make_private_folder, new_note_folder

# Half of what is read back, which leaves an agent room to add to the file.
MAX_PROJECTED_BYTES = MAX_FILE_BYTES // 2


class InspectedFile(NamedTuple):
    entry: Entry
    file: File | None  # For a symlink, its target.
    has_other_names: bool

    @property
    def content(self) -> bytes:
        return self.file.content if self.file else b""


class Projection:
    """The files of one live lease. It holds the workdir open, and so follows it if it is moved."""

    def __init__(self, state_dir: str, workdir_id: WorkdirId) -> None:
        self._workdir_id = workdir_id
        self._workdir = os.path.realpath(workdir_id.path)
        self._note: Note | None = None
        with ExitStack() as held:
            self._root = os.open(self._workdir, os.O_RDONLY | os.O_DIRECTORY)
            held.callback(os.close, self._root)
            self._folder = _claim_note_folder(state_dir, workdir_id, held)
            self._held = held.pop_all()
        self.token = self._folder.token

    def project(
        self, projections: Sequence[tuple[str, Sequence[str], str]], git_variables: Mapping[str, str]
    ) -> list[str]:
        """Returns the files' paths. After a failure, `restore` undoes whatever was done."""
        found = [self._inspect(self._choose(default, names), text) for default, names, text in projections]
        note = self._plan([each.entry for each in found])
        contents = [_projected(note, each) for each in found]
        for index, each in enumerate(found):
            self._back_up(each, Backups.of(self._folder, index))
        write_note(self._folder, note)
        self._note = note
        hide_from_git(self._folder, note, git_variables)
        paths = [os.path.join(os.path.abspath(self._workdir_id.path), entry.name) for entry in note.entries]
        try:
            for name in note.new_folders:
                os.mkdir(name, dir_fd=self._root)
            self._replace(found, contents)
        except OSError as error:  # It would name only a temporary file.
            raise OSError(error.errno, f"cannot put instructions in {', '.join(paths)}: {error.strerror}") from error
        return paths

    def restore(self) -> list[str]:
        """Returns what could not simply be put back. After a disk error the note stays, for `harness recover`."""
        with self._held:
            try:
                if self._note is None:  # The workdir is untouched.
                    discard_note(self._folder)
                    return []
                return list(restore_all(self._folder, self._note, self._root, self._current_path()).conflicts)
            except OSError as error:
                return [unfinished(self._folder, self._workdir, error)]

    def _current_path(self) -> str:
        """Where the workdir is, if it was moved. A keeper has one thread, so it can go there and look."""
        with suppress(OSError), opened_folder(os.curdir) as here:
            os.fchdir(self._root)
            try:
                return os.getcwd()
            finally:
                os.fchdir(here)
        return self._workdir

    def _choose(self, default: str, candidates: Sequence[str]) -> str:
        """A dangling symlink does not count: the CLI passes over it, so leasing it would hide the next."""
        for name in (default, *candidates):
            if os.path.isabs(name) or os.pardir in name.split(os.sep) or "\0" in name:
                raise LeaseConflict(f"cannot lease {name!r}: it is not a name inside {self._workdir}")
        existing = (name for name in candidates if os.path.exists(os.path.join(self._workdir, name)))
        chosen = next(existing, default)
        parent, base = os.path.split(os.path.join(self._workdir, chosen))
        parent = os.path.realpath(parent)
        if os.path.commonpath([parent, self._workdir]) != self._workdir:
            raise LeaseConflict(f"cannot lease {chosen!r}: its folder leads out of {self._workdir}")
        if base in ("", os.curdir):
            raise LeaseConflict(f"cannot lease {chosen!r}: it names a folder")
        return os.path.relpath(os.path.join(parent, base), self._workdir)

    def _inspect(self, name: str, text: str) -> InspectedFile:
        with slot_at(self._root, name, self.token) as slot:
            found = slot.stat() if slot else None
            if slot is None or found is None:
                return InspectedFile(Entry(name, text, None, None), None, False)
            path = os.path.join(self._workdir, name)
            exists = os.path.exists(path)
            file = slot.read(follow_symlinks=True) if exists else None
            if exists and file is None:
                raise LeaseConflict(f"cannot lease {path}: it is not a regular file, or is too large")
            target = slot.link_target()
        if file is None or target is not None:
            return InspectedFile(Entry(name, text, Metadata.of(found, {}), target), file, False)
        return InspectedFile(Entry(name, text, file.metadata, None), file, found.st_nlink > 1)

    def _plan(self, entries: list[Entry]) -> Note:
        names = [entry.name for entry in entries]
        folders = sorted({folder for name in names for folder in _parents(name)})
        for name in names:
            if names.count(name) > 1 or name in folders:
                raise LeaseConflict(f"cannot lease {os.path.join(self._workdir, name)} twice in one run")
        new_folders = [name for name in folders if not os.path.isdir(os.path.join(self._workdir, name))]
        for name in new_folders:
            if os.path.lexists(path := os.path.join(self._workdir, name)):
                raise LeaseConflict(f"cannot lease a file in {path}: it is not a folder")
        # The same for every run in this workdir, so that it does not defeat a provider's prompt cache.
        mark = f"{crc32(os.fsencode(f'{self._workdir_id.inode}{self._workdir}')):08x}"
        return Note(self._workdir, _mount_point(self._workdir), os.getpid(), mark, new_folders, entries)

    def _back_up(self, found: InspectedFile, backups: Backups) -> None:
        if found.entry.metadata:
            save_private(backups.original, found.content)
        if found.has_other_names:
            with if_available():
                os.link(found.entry.name, backups.hard_link, src_dir_fd=self._root)

    def _replace(self, found: list[InspectedFile], contents: list[bytes]) -> None:
        """Stage every file before committing any, so that a disk that fills up leaves nothing to rewrite."""
        with ExitStack() as stack:
            slots: list[Slot] = []
            for each, content in zip(found, contents, strict=True):
                slot = stack.enter_context(slot_at(self._root, each.entry.name, self.token))
                if slot is None:
                    raise LeaseConflict(f"cannot lease {each.entry.name!r}: its folder was just removed")
                slot.stage(content, each.file.metadata.touched() if each.file else None)
                slots.append(slot)
            for slot in slots:
                slot.commit()


def _claim_note_folder(state_dir: str, workdir_id: WorkdirId, held: ExitStack) -> NoteFolder:
    """Until it is locked a new folder looks abandoned, so a recovery may clear it. Then make another."""
    while True:
        folder = new_note_folder(state_dir, workdir_id)
        make_private_folder(os.path.dirname(folder.path))
        try:
            make_private_folder(folder.path)
            lock = held.enter_context(Lock(folder.path))
        except FileNotFoundError:
            if os.path.isdir(os.path.dirname(folder.path)):
                continue
            raise
        lock.wait(exclusive=True)
        if lock.is_current():
            return folder


def _projected(note: Note, found: InspectedFile) -> bytes:
    path = os.path.join(note.workdir, found.entry.name)
    try:
        content = Block(note.mark, found.entry.text).prepend_to(found.content)
    except UnicodeEncodeError as error:
        raise LeaseConflict(f"cannot lease {path}: the instructions are not valid Unicode") from error
    if len(content) > MAX_PROJECTED_BYTES:
        limit = f"{MAX_PROJECTED_BYTES >> 20} MiB"
        raise LeaseConflict(f"cannot lease {path}: with the instructions it would be over {limit}")
    return content


def _parents(name: str) -> list[str]:
    parent = os.path.dirname(name)
    return [*_parents(parent), parent] if parent else []


def _mount_point(path: str) -> str:
    while not os.path.ismount(path):
        path = os.path.dirname(path)
    return path
