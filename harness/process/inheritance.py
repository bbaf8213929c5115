"""What a child would inherit from its caller right now."""

from __future__ import annotations

import os
import resource
from contextlib import suppress

from harness.process.keeper import procfs

_LIMITS = [getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")]
_NAMESPACES = ("cgroup", "ipc", "mnt", "net", "pid_for_children", "user", "uts")
_STATUS_FIELDS = (b"Cap", b"NoNewPrivs", b"Seccomp", b"Cpus_allowed:")


def inherited_state() -> tuple[object, ...]:
    """Changes whenever the caller gives up or gains something that a process started earlier would not have."""
    identity = (os.getpid(), os.getuid(), os.geteuid(), os.getgid(), os.getegid(), os.getgroups(), os.getsid(0))
    root = os.stat("/")
    limits = [resource.getrlimit(limit) for limit in _LIMITS]
    return identity, root.st_dev, root.st_ino, limits, os.getpriority(os.PRIO_PROCESS, 0), _linux_confinement()


def current_umask() -> int:
    for line in procfs.read("thread-self/status").splitlines():
        if line.startswith(b"Umask:"):
            return int(line.split()[1], 8)
    # Elsewhere it can be read only by setting it. Err on the private side for other threads meanwhile.
    umask = os.umask(0o077)
    os.umask(umask)
    return umask


def _linux_confinement() -> object:
    status = [line for line in procfs.read("thread-self/status").splitlines() if line.startswith(_STATUS_FIELDS)]
    return status, procfs.read("thread-self/cgroup"), [_namespace(kind) for kind in _NAMESPACES]


def _namespace(kind: str) -> str | None:
    with suppress(OSError):
        return os.readlink(f"/proc/thread-self/ns/{kind}")
    return None
