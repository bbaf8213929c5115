"""The typed options of single backends. Each is a field of `SessionSpec`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from harness.contract.spec import StrPath

HookOutput = Mapping[str, Any] | None


@dataclass(frozen=True)
class ClaudeHook:
    """A function that Claude Code calls at `event`, such as "PreToolUse", with its own hook input and output."""

    event: str
    callback: Callable[[Mapping[str, Any]], Awaitable[HookOutput] | HookOutput]
    matcher: str | None = None


@dataclass(frozen=True, kw_only=True)
class ClaudeSessionOptions:
    permission_mode: Literal["default", "acceptEdits", "plan", "dontAsk", "auto"] | None = None
    tools: Sequence[str] | None = None
    """The only built-in tools to offer."""
    allowed_tools: Sequence[str] = ()
    """Permission rules, such as "Bash(git status)", for what runs unasked."""
    disallowed_tools: Sequence[str] = ()
    hooks: Sequence[ClaudeHook] = ()


@dataclass(frozen=True, kw_only=True)
class CodexSessionOptions:
    sandbox: Literal["read-only", "workspace-write", "danger-full-access"] | None = None
    approval_policy: Literal["untrusted", "on-request", "never"] | None = None
    collaboration_mode: Literal["default", "plan"] | None = None
    experimental_api: bool = True
    """Codex ends a running command, and changes collaboration mode, only through that part of its protocol."""
    raw: Mapping[str, Any] | None = None
    """Added as they are to the request that starts, resumes or forks the thread."""


@dataclass(frozen=True)
class OpenCodeOptions:
    """An opencode server that the caller runs."""

    endpoint: str
    auth: Literal["none", "basic"]
    username: str | None = None
    password: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class OmpSdkOptions:
    package_root: StrPath
    agent_dir: StrPath
    auth: Literal["local", "environment"]


@dataclass(frozen=True)
class AmpSdkOptions:
    package_root: StrPath
    cli_path: StrPath
    executor: Literal["local"]
    mode: str
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    visibility: Literal["private", "unlisted", "workspace", "group"] | None = None
    settings_file: StrPath | None = None
