"""What names a stored session, and what is known of one."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from harness.contract.spec import StrPath
from harness.sessions.stored import from_stored, to_stored


@dataclass(frozen=True, kw_only=True)
class SessionReference:
    """Enough to resume a session in another process. It holds no secret."""

    harness: str
    session_id: str | None
    """None until the first turn, where the CLI names its session only then."""
    workdir: StrPath
    session_file: StrPath | None = None
    endpoint: str | None = None

    def __post_init__(self) -> None:
        """Paths become `Path`s, so that a stored reference equals the live one."""
        for name in ("workdir", "session_file"):
            if isinstance(path := getattr(self, name), str):
                object.__setattr__(self, name, Path(path))

    def to_dict(self) -> dict[str, Any]:
        return to_stored(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "SessionReference":
        return from_stored("reference", cls, data)


@dataclass(frozen=True)
class StoredSession:
    reference: SessionReference
    title: str | None = None
    tag: str | None = None


@dataclass(frozen=True)
class Message:
    """One entry of a session's history."""

    role: Literal["user", "assistant"]
    text: str
