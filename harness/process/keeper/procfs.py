"""Reading Linux's /proc, which every run does several times."""

import os

_READ_BYTES = 1 << 16


def read(path: str) -> bytes:
    """The file, or nothing if its process has gone or is hidden from us. `open` would double the system calls."""
    try:
        fd = os.open(f"/proc/{path}", os.O_RDONLY)
        try:
            return b"".join(iter(lambda: os.read(fd, _READ_BYTES), b""))
        finally:
            os.close(fd)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""
