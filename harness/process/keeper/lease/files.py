"""Reading and replacing files exactly, atomically and durably, never through a symlink."""

import errno
import os
import stat
import time
from binascii import crc32
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..locks import PRIVATE_FILE

MAX_FILE_BYTES = 16 * 1024 * 1024

# How a filesystem says that it has no such feature, or none for this user.
_UNAVAILABLE = {errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOTSUP, errno.EXDEV, errno.EMLINK}


class Metadata(NamedTuple):
    mode: int
    uid: int
    gid: int
    atime_ns: int
    mtime_ns: int
    xattrs: dict[str, str]  # Values are in hexadecimal.

    @classmethod
    def of(cls, found: os.stat_result, xattrs: dict[str, str]) -> "Metadata":
        mode = stat.S_IMODE(found.st_mode)
        return cls(mode, found.st_uid, found.st_gid, found.st_atime_ns, found.st_mtime_ns, xattrs)

    def touched(self) -> "Metadata":
        return self._replace(mtime_ns=time.time_ns())


class File(NamedTuple):
    content: bytes
    metadata: Metadata


class Slot:
    """One name in an open folder, and a scratch name beside it where its replacement is prepared."""

    def __init__(self, folder: int, name: str, scratch: str) -> None:
        self.folder = folder
        self.name = name
        self.scratch = scratch

    def stat(self) -> os.stat_result | None:
        return _lstat(self.name, self.folder)

    def link_target(self) -> str | None:
        found = self.stat()
        return os.readlink(self.name, dir_fd=self.folder) if found and stat.S_ISLNK(found.st_mode) else None

    def read(self, *, follow_symlinks: bool = False) -> File | None:
        """The file here; None if there is nothing, or anything but a regular file of a size we handle."""
        try:
            found = os.stat(self.name, dir_fd=self.folder, follow_symlinks=follow_symlinks)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not stat.S_ISREG(found.st_mode) or found.st_size > MAX_FILE_BYTES:
            return None
        flags = os.O_RDONLY | os.O_NONBLOCK | (0 if follow_symlinks else os.O_NOFOLLOW)
        with open(os.open(self.name, flags, dir_fd=self.folder), "rb") as file:
            return File(file.read(), Metadata.of(found, _read_xattrs(file.fileno())))

    def stage(self, content: bytes, metadata: Metadata | None) -> None:
        """Prepare a file. Without metadata it is like any new file, but always ours to read and write."""
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with _opened(self.scratch, flags, PRIVATE_FILE if metadata else 0o666, self.folder) as fd:
            _write_all(fd, content)
            with if_available():
                os.fchmod(fd, stat.S_IMODE(os.fstat(fd).st_mode) | PRIVATE_FILE)
            if metadata:
                _apply(fd, metadata)
            os.fsync(fd)

    def stage_symlink(self, target: str, metadata: Metadata) -> None:
        os.symlink(target, self.scratch, dir_fd=self.folder)
        with if_available():
            os.chown(self.scratch, metadata.uid, metadata.gid, dir_fd=self.folder, follow_symlinks=False)
        times = (metadata.atime_ns, metadata.mtime_ns)
        os.utime(self.scratch, ns=times, dir_fd=self.folder, follow_symlinks=False)

    def stage_hard_link(self, source: str) -> bool:
        with if_available():
            os.link(source, self.scratch, dst_dir_fd=self.folder)
            return True
        return False

    def commit(self) -> None:
        os.rename(self.scratch, self.name, src_dir_fd=self.folder, dst_dir_fd=self.folder)

    def unstage(self) -> None:
        # A read-only filesystem refuses to unlink even what is not there.
        if _lstat(self.scratch, self.folder):
            os.unlink(self.scratch, dir_fd=self.folder)

    def remove(self) -> None:
        os.unlink(self.name, dir_fd=self.folder)

    def remove_empty_folder(self) -> None:
        found = self.stat()
        if found and stat.S_ISDIR(found.st_mode):
            try:
                os.rmdir(self.name, dir_fd=self.folder)
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
            sync_folder(self.folder)


def open_folder(root: int, relative: str) -> int | None:
    """Open a folder below `root`; None if a step on the way is missing, a symlink or no folder."""
    fd = os.dup(root)
    for step in filter(None, relative.split(os.sep)):
        parent = fd
        try:
            fd = os.open(step, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return None
            raise
        finally:
            os.close(parent)
    return fd


@contextmanager
def slot_at(root: int, relative: str, token: str) -> Iterator[Slot | None]:
    """The slot for a path below `root`; None if its folder is not there."""
    parent, name = os.path.split(relative)
    folder = open_folder(root, parent)
    if folder is None:
        yield None
        return
    try:
        yield Slot(folder, name, f".harness-{token}-{crc32(os.fsencode(name)):08x}")
    finally:
        os.close(folder)


@contextmanager
def opened_folder(path: str) -> Iterator[int]:
    with _opened(path, os.O_RDONLY | os.O_DIRECTORY) as fd:
        yield fd


def save_private(path: str, content: bytes) -> None:
    """Write a file in the state folder: whole or not at all, and on the disk before this returns."""
    scratch = f"{path}.partial"
    with _opened(scratch, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, PRIVATE_FILE) as fd:
        os.fchmod(fd, PRIVATE_FILE)
        _write_all(fd, content)
        os.fsync(fd)
    os.rename(scratch, path)
    sync_folder(os.path.dirname(path))


def read_bytes(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def sync_folder(folder: str | int) -> None:
    with if_available():
        if isinstance(folder, int):
            os.fsync(folder)
        else:
            with opened_folder(folder) as fd:
                os.fsync(fd)


@contextmanager
def if_available() -> Iterator[None]:
    """Do without what this filesystem or user cannot have. A full or failing disk is still an error."""
    try:
        yield
    except OSError as error:
        if error.errno not in _UNAVAILABLE:
            raise


@contextmanager
def _opened(path: str, flags: int, mode: int = 0, folder: int | None = None) -> Iterator[int]:
    fd = os.open(path, flags, mode, dir_fd=folder)
    try:
        yield fd
    finally:
        os.close(fd)


def _lstat(name: str, folder: int) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None


def _write_all(fd: int, content: bytes) -> None:
    rest = memoryview(content)
    while rest:
        rest = rest[os.write(fd, rest) :]


def _read_xattrs(fd: int) -> dict[str, str]:
    if hasattr(os, "listxattr"):
        with if_available():
            return {name: os.getxattr(fd, name).hex() for name in os.listxattr(fd)}
    return {}


def _apply(fd: int, metadata: Metadata) -> None:
    for uid, gid in ((-1, metadata.gid), (metadata.uid, -1)):  # A user may be allowed the first alone.
        with if_available():
            os.fchown(fd, uid, gid)
    # `user.*` needs write permission, which an access list in `system.*` may take away.
    for name in sorted(metadata.xattrs, reverse=True):
        with if_available():
            os.setxattr(fd, name, bytes.fromhex(metadata.xattrs[name]))
    with if_available():
        os.fchmod(fd, metadata.mode)
    with if_available():
        os.utime(fd, ns=(metadata.atime_ns, metadata.mtime_ns))
