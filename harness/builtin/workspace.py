"""The boundary. Every file that a tool touches is opened here.

A path is never checked first and opened later, since it could change in between. It is opened one name at a time,
each from the descriptor of the folder before it and never through a symlink, and what was opened is checked.
"""

from __future__ import annotations

import os
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from harness.builtin.errors import ToolError
from harness.builtin.secret_files import SecretFiles
from harness.contract.spec import StrPath

MAX_FILE_BYTES = 2 << 20
# They would drown the project's own files. A tool still enters one that it is pointed at.
_CLUTTER = {"node_modules", ".venv", "venv", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox"}
# Should a FIFO or a terminal take a file's place, opening it neither waits nor adopts it.
_READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


@dataclass(frozen=True)
class TextFile:
    """A file as it was when it was read."""

    path: str
    text: str
    status: os.stat_result

    @property
    def lines(self) -> list[str]:
        """Without their ends, or a byte order mark."""
        text = self.text.removeprefix("\ufeff").replace("\r\n", "\n")
        return text.removesuffix("\n").split("\n") if text else []


def normalised(path: str) -> str:
    """`./a//b` -> `a/b`. Raises `ToolError` unless the path leads only downwards."""
    pure = PurePosixPath(path)
    if pure.is_absolute() or ".." in pure.parts or "\0" in path:
        raise ToolError(f"{path!r} is not a path inside the workspace: it must be relative, with no '..'")
    return str(pure)


class Workspace:
    def __init__(self, folder: StrPath) -> None:
        self._root = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        self._secrets = SecretFiles()
        self._is_all_secret = self._secrets.enclose(Path(folder))

    def close(self) -> None:
        os.close(self._root)

    def has(self, name: str) -> bool:
        """Whether anything at the top of the workspace has this name."""
        return name in os.listdir(self._root)

    def read(self, path: str) -> TextFile:
        with self._opened(path) as fd:
            status = os.fstat(fd)
            if not stat.S_ISREG(status.st_mode):
                raise ToolError(f"{path} is a folder")
            if status.st_nlink > 1:
                raise ToolError(f"{path} is a hard link, and its other name may be outside the workspace")
            if status.st_size > MAX_FILE_BYTES:
                raise ToolError(f"{path} is larger than {MAX_FILE_BYTES} bytes")
            with open(fd, "rb", closefd=False) as file:
                data = file.read(status.st_size)  # No more: wherever /proc is mounted, its files claim to be empty.
        if self._secrets.is_in(data):
            raise ToolError(f"{path} holds a credential")
        with suppress(UnicodeDecodeError):
            if b"\0" not in data:
                return TextFile(normalised(path), data.decode(), status)
        raise ToolError(f"{path} is not UTF-8 text")

    def walk(self, path: str) -> Iterator[str | None]:
        """The files at or below `path`, the shallowest first, and a None for each other thing that was looked at."""
        with self._opened(path) as fd:
            is_file = stat.S_ISREG(os.fstat(fd).st_mode)
        if is_file:
            yield normalised(path)
            return
        folders = deque([PurePosixPath(path)])
        while folders:
            yield None
            folder = folders.popleft()
            with suppress(ToolError), self._opened(str(folder)) as fd, os.scandir(fd) as entries:
                for entry in sorted(entries, key=lambda entry: entry.name):
                    is_shown = not self._secrets.is_name(entry.name)
                    if entry.is_dir(follow_symlinks=False) and entry.name not in _CLUTTER:
                        folders.append(folder / entry.name)
                    yield str(folder / entry.name) if is_shown and entry.is_file(follow_symlinks=False) else None

    def replace(self, original: TextFile, text: str) -> None:
        """Give a file new content in one step, unless it has changed since it was read."""
        path, draft = PurePosixPath(original.path), f".harness-{os.urandom(8).hex()}"
        with self._opened(str(path.parent)) as folder:
            if not os.access(path.name, os.W_OK, dir_fd=folder):  # A rename would not ask.
                raise ToolError(f"{path} cannot be written")
            try:
                _write_like(original.status, folder, draft, text.encode())
                if _version(self.read(original.path)) != _version(original):
                    raise ToolError(f"{path} has changed since the patch was proposed. Read it again")
                os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)

    @contextmanager
    def _opened(self, path: str) -> Iterator[int]:
        """The descriptor of a file or folder. Any `OSError` in the block becomes a `ToolError`."""
        try:
            with ExitStack() as descriptors:
                fd = self._root
                for name in (".", *PurePosixPath(normalised(path)).parts):
                    self._check(path, name, os.lstat(name, dir_fd=fd))  # Merely to open a device can set it off.
                    fd = os.open(name, _READING, dir_fd=fd)
                    descriptors.callback(os.close, fd)
                    self._check(path, name, os.fstat(fd))
                yield fd
        except OSError as error:
            raise ToolError(f"{path}: {error.strerror}") from None

    def _check(self, path: str, name: str, status: os.stat_result) -> None:
        if self._is_all_secret or self._secrets.is_name(name) or self._secrets.is_place(status):
            raise ToolError(f"{path} is off limits, since it may hold credentials")
        if stat.S_ISLNK(status.st_mode):
            raise ToolError(f"{path}: {name} is a symlink, and none is followed")
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
            raise ToolError(f"{path} is neither a file nor a folder")


def _write_like(status: os.stat_result, folder: int, name: str, data: bytes) -> None:
    """Make a file with the owner and mode of another."""
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
        file.write(data)
        file.flush()
        os.fchown(file.fileno(), status.st_uid, status.st_gid)
        os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode))
        os.fsync(file.fileno())


def _version(file: TextFile) -> object:
    return file.text, file.status.st_ino, file.status.st_mode, file.status.st_mtime_ns
