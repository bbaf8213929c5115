"""The parts of an agent as instructions, for a CLI that has no other way to take them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from harness.agents.parts import Skill

_USES = {
    "read": "read files",
    "write": "create or change files",
    "shell": "run commands other than those that only read files",
    "web": "search or fetch from the web",
    "agent": "start subagents",
}


def joined(sections: Iterable[str | None]) -> str:
    return "\n\n".join(filter(None, sections))


def effort_section(effort: str) -> str:
    return f"Your reasoning effort should be: {effort}."


def tools_section(kinds: Collection[str]) -> str:
    """For kinds of tool that cannot be taken away."""
    return f"Whatever tools you are offered, do not {', or '.join(_USES[kind] for kind in sorted(kinds))}."


def skills_section(skills: Iterable[tuple[Skill, str]]) -> str:
    """Each skill comes with its text, which may say more than its instructions."""
    entries = [_entry("skill", skill.name, skill.description, text) for skill, text in skills]
    return _section("Skills", "Follow a skill when the task fits its description.", entries)


def roles_section(roles: Mapping[str, tuple[str, str]]) -> str:
    """Subagents that the model plays itself. Each name has a description and a prompt."""
    entries = [_entry("subagent", name, description, prompt) for name, (description, prompt) in roles.items()]
    lead = "You have no tool that starts these. When a task fits one, do that task yourself, by its instructions."
    return _section("Subagents", lead, entries)


def delegation_section(names: Iterable[str]) -> str:
    """Some CLIs tell the model to start no subagent unless it is asked to."""
    return f"Hand a task to one of these subagents whenever its description fits: {', '.join(names)}."


def _section(title: str, lead: str, entries: list[str]) -> str:
    return joined([f"# {title}", lead, *entries]) if entries else ""


def _entry(kind: str, name: str, description: str, text: str) -> str:
    return f"<{kind}>\nName: {name}\nDescription: {description}\n\n{text}\n</{kind}>"
