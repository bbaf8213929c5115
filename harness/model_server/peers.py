"""Who is at the other end of a loopback connection. Every user of a machine can reach a loopback port."""

from __future__ import annotations

import os
import socket
from contextlib import suppress

import psutil


def is_from_this_user(connection: socket.socket) -> bool:
    """Whether a process of ours holds the other end. One that hides its descriptors is not found."""
    ends = connection.getpeername(), connection.getsockname()
    for pid in [os.getpid(), *reversed(psutil.pids())]:  # The likeliest first.
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            held = process.net_connections("tcp4") if process.uids().effective == os.geteuid() else ()
            if any((end.laddr, end.raddr) == ends for end in held):
                return True
    return False
