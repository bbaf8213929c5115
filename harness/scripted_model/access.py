"""Who may use the scripted model. Every user of a machine can reach a loopback port, and a request takes a step."""

from __future__ import annotations

import hmac
import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import parse_qs

import psutil

_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")


def new_key() -> str:
    return f"rehearsal-{os.urandom(16).hex()}"


def carries_key(key: str, headers: Mapping[str, str], query: str) -> bool:
    """Whether a request has `key` in any place where one of the APIs takes it."""
    offered = [*(headers.get(name, "").rpartition(" ")[2] for name in _KEY_HEADERS), *parse_qs(query).get("key", ())]
    return any(hmac.compare_digest(offer.encode(), key.encode()) for offer in offered)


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
