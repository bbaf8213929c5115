"""Finishing what a power cut interrupted."""

from __future__ import annotations

from dataclasses import dataclass

from harness.process.forkserver import current_settings
from harness.process.keeper import control, lease, scratch


@dataclass(frozen=True)
class Recovered:
    restored: list[str]
    """Instruction files that are the user's own again."""
    removed: list[str]
    """Private folders of runs that are no more."""
    conflicts: list[str]
    """What needs a person: each names the versions that were kept."""


def recover() -> Recovered:
    """Finish every lease of this user whose keeper is gone. Live runs are left alone.

    What cannot be finished is named in `conflicts`, and no file is lost. It is safe to interrupt, and to repeat.
    """
    settings = current_settings()
    control.sweep(settings.state)
    leases = lease.recover(settings.state)
    return Recovered(
        restored=[path for recovery in leases for path in recovery.restored],
        removed=scratch.sweep(settings.temporary),
        conflicts=[conflict for recovery in leases for conflict in recovery.conflicts],
    )
