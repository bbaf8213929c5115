"""What names a stored session, and what is known of one."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from harness.contract.checks import check_fields, check_keys, check_value, invalid
from harness.contract.plain import plain_fields
from harness.contract.spec import StrPath

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class SessionReference:
    """Enough to resume a session in another process. It holds no secret."""

    harness: str
    session_id: str | None
    """None until the first turn, where the CLI names its session only then."""
    workdir: StrPath
    session_file: StrPath | None = None
    endpoint: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"version": FORMAT_VERSION, **plain_fields(self)}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "SessionReference":
        check_value("reference", data, Mapping[str, Any])
        values = dict(data)
        if (version := values.pop("version", FORMAT_VERSION)) != FORMAT_VERSION:
            invalid("reference", f"has format version {version!r}, and this harness reads only {FORMAT_VERSION}")
        check_keys(values, [field.name for field in fields(cls)], "reference")
        reference = cls(**dict.fromkeys(["harness", "session_id", "workdir"]) | values)  # type: ignore[arg-type]
        check_fields(reference, "reference.")
        return reference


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
