"""What an agent's `tools` and `permissions` come to under one run's policy. They only ever take away."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from harness.agents.definition import Agent
from harness.agents.lowering import TOOL_KINDS, Lowering
from harness.contract.capabilities import Capabilities
from harness.contract.spec import PermissionPolicy


@dataclass(frozen=True)
class Limit:
    key: str
    removes: frozenset[str] = frozenset()
    """The kinds of tool that must go for it to hold."""
    held_by: str = ""
    """What holds it if none must."""
    conflict: str = ""
    """Why it cannot hold under this policy."""


def narrowed_policy(
    agent: Agent, policy: PermissionPolicy, capabilities: Capabilities, lowering: Lowering
) -> PermissionPolicy:
    """The run's policy, or a stricter one that the agent calls for and the harness has."""
    access = agent.permissions.access
    writes_by_policy = "write" in removed_tools(agent) and policy in lowering.cannot_remove_write_under
    if (access == "read" or writes_by_policy) and capabilities.supports("read-only"):
        return "read-only"
    if access == "write" and _approves_everything(policy, capabilities) and capabilities.supports("edit"):
        return "edit"
    return policy


def removed_tools(agent: Agent) -> frozenset[str]:
    if agent.tools is None:
        return frozenset()
    kept = {kind for kind in TOOL_KINDS if getattr(agent.tools, kind) or (kind == "agent" and agent.subagents)}
    return TOOL_KINDS - kept


def limits(agent: Agent, policy: PermissionPolicy, capabilities: Capabilities, lowering: Lowering) -> Iterator[Limit]:
    permissions = agent.permissions
    by_policy = f"the {policy} policy"
    removed = removed_tools(agent)
    if agent.tools is not None:
        yield Limit("tools", removed - ({"write"} if policy == "read-only" else set()), by_policy)
    if permissions.access == "read" and policy != "read-only":
        yield Limit("permissions.access", frozenset({"write", "shell"}))
    elif permissions.access == "write" and policy not in ("read-only", "edit"):
        advice = " or ".join(repr(name) for name in ("edit", "read-only") if capabilities.supports(name))
        conflict = f"holds 'write' only if the run's permission_policy is {advice}" if advice else "has no such policy"
        yield Limit("permissions.access", conflict=conflict)
    elif permissions.access:
        yield Limit("permissions.access", held_by=by_policy)
    if permissions.network is False:
        is_sandboxed = policy in lowering.sandboxed_under
        yield Limit("permissions.network", frozenset({"web"} if is_sandboxed else {"web", "shell"}))
    approved = (
        {"write", "shell"} if _approves_everything(policy, capabilities) else {"write"} if policy == "edit" else ()
    )
    if permissions.approval == "ask" and permissions.access != "read" and set(approved) - removed:
        yield Limit("permissions.approval", conflict=f"would not ask under {by_policy}")
    elif permissions.approval:
        yield Limit("permissions.approval", held_by=by_policy)


def _approves_everything(policy: PermissionPolicy, capabilities: Capabilities) -> bool:
    return policy == "bypass" or (policy == "upstream" and capabilities.approves_everything)
