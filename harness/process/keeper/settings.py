"""What a server and all of its keepers share."""

from __future__ import annotations

from collections import namedtuple

from . import control, scratch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .tree import Tree


class KeeperSettings(namedtuple("Settings", "state temporary containment")):
    """The state folder, the temporary folder, and "tracking" to do without a subreaper (else "")."""

    __slots__ = ()

    def recover(self) -> list[str]:
        """Finish the leases of keepers that were killed. Returns what the user must be told."""
        from . import lease  # The caller imports this module too, and seldom gets here.

        control.sweep(self.state)
        return [conflict for restoration in lease.recover(self.state) for conflict in restoration.conflicts]

    def clean_up_after_keeper(self, orphans: Tree) -> list[str]:
        """Do what a keeper that died could not. Returns what the user must be told."""
        notes = orphans.kill() + self.recover()
        scratch.sweep(self.temporary)
        return notes
