"""Showing the files that a command writes and removes."""

from __future__ import annotations

import os
from collections.abc import Sequence

from harness.cli.output import STDOUT, Output, print_json
from harness.cli.text import Styled
from harness.workflows.skills.pointers import Change, apply

_STYLES = {"add": "green", "update": "yellow", "keep": "dim", "remove": "red"}


def carry_out(changes: Sequence[Change], *, dry_run: bool = False, as_json: bool) -> None:
    if not dry_run:
        apply(changes)
    if as_json:
        listed = [{"action": change.action, "path": str(change.path)} for change in changes]
        print_json({"ok": True, "dry_run": dry_run, "changes": listed})
    else:
        show(changes, STDOUT)
        if dry_run:
            STDOUT.line("A dry run: nothing was changed.")


def show(changes: Sequence[Change], output: Output) -> None:
    for change in changes:
        output.line(Styled(f"{change.action:8}", _STYLES[change.action]), os.path.relpath(change.path))
