"""Where things are in the state folder.

    locks/<device>-<inode>                          one for each workdir in use
    notes/<device>-<inode>-<path checksum>-<token>/ one for each lease that projects: its note and backups
    kept/<token>/                                   versions set aside by a conflict

A note's name is enough to tell which workdirs it may concern, so no run has to read another's note.
"""

import os
from binascii import crc32
from collections import namedtuple

PRIVATE_FOLDER = 0o700

# What became of one lease: the files that are the user's own again, and messages about those that are not.
Restoration = namedtuple("Restoration", "workdir restored conflicts")


class LeaseConflict(Exception):
    """The workdir is taken, or something in it cannot be leased."""


class WorkdirId:
    """A workdir's identity. A move changes its path, and a reboot may change its device or inode."""

    def __init__(self, workdir: str) -> None:
        found = os.stat(os.path.join(workdir, ""))  # The trailing slash refuses anything but a directory.
        self.path = workdir
        self.inode = found.st_ino
        self.key = f"{found.st_dev}-{found.st_ino}"

    def path_checksum(self) -> str:
        return f"{crc32(os.fsencode(os.path.realpath(self.path))):08x}"


class NoteFolder:
    """The folder of one projecting lease. Its holder keeps it locked for as long as it lives."""

    def __init__(self, state_dir: str, name: str) -> None:
        device, inode, self.path_checksum, self.token = name.split("-")
        self.inode = int(inode)
        self.key = f"{device}-{inode}"
        self.path = os.path.join(state_dir, "notes", name)
        self.note = os.path.join(self.path, "note.json")
        self.kept = os.path.join(state_dir, "kept", self.token)


def new_note_folder(state_dir: str, workdir_id: WorkdirId) -> NoteFolder:
    return NoteFolder(state_dir, f"{workdir_id.key}-{workdir_id.path_checksum()}-{os.urandom(12).hex()}")


def note_folders(state_dir: str) -> list[NoteFolder]:
    names = _names_in(os.path.join(state_dir, "notes"))
    return [NoteFolder(state_dir, name) for name in names if _is_note_name(name)]


def lock_path(state_dir: str, key: str) -> str:
    return os.path.join(state_dir, "locks", key)


def lock_paths(state_dir: str) -> list[str]:
    return [lock_path(state_dir, key) for key in _names_in(os.path.join(state_dir, "locks"))]


def make_private_folder(path: str) -> None:
    """Create `path` and its missing parents for this user alone, whatever the umask."""
    parent = os.path.dirname(path)
    if parent and not os.path.lexists(parent):
        make_private_folder(parent)
    try:
        os.mkdir(path, PRIVATE_FOLDER)
    except FileExistsError:
        return
    os.chmod(path, PRIVATE_FOLDER)


def _is_note_name(name: str) -> bool:
    parts = name.split("-")
    return len(parts) == 4 and parts[1].isdecimal()


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except FileNotFoundError:
        return []
