"""What a server and all of its keepers share."""

from __future__ import annotations

from collections import namedtuple

from . import control, lease


class KeeperSettings(namedtuple("Settings", "state temporary containment")):
    """The state folder, the temporary folder, and "tracking" to do without a subreaper (else "")."""

    __slots__ = ()

    def recover(self) -> list[str]:
        """Finish the leases of keepers that were killed. Returns what the user must be told."""
        control.sweep(self.state)
        return [conflict for recovery in lease.recover(self.state) for conflict in recovery.conflicts]
