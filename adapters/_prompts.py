"""Ways of keeping prompts and instructions as text that several CLIs have in common."""

from __future__ import annotations

import re

from harness.adapters._draft import Draft, fits_in_argv


def refuse_slash_command(draft: Draft) -> None:
    """For a CLI with no known way to escape a command. A path such as `/etc/hosts` names none."""
    if command := re.match(r"\s*(/[\w:-]+)(?:\s|$)", draft.prompt):
        draft.refuse("prompt", f"could run {command[1][:40]} as a command of its own. Start with a word instead.")


def space_before_slash(prompt: str) -> str:
    """For a CLI that would run a leading `/command` itself, but takes it for text after a space."""
    return f" {prompt}" if prompt.startswith("/") else prompt


def append_system_prompt(draft: Draft) -> None:
    """Pass the instructions by Claude Code's flags, which other CLIs have adopted."""
    if draft.instructions and draft.for_host and fits_in_argv(draft.instructions):
        draft.args.append(f"--append-system-prompt={draft.instructions}")
    elif draft.instructions:
        draft.args += ["--append-system-prompt-file", draft.private_file("instructions.md", draft.instructions)]
