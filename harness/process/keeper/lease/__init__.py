"""Lending a workdir's instruction files to a run, and giving them back whatever happens.

Every run takes a lease, and nearly every lease projects nothing. That path is `holding`, `locks` and
`state`, which import next to nothing; the other modules are loaded only when there is a file to handle.
"""

from .holding import Lease, Recovery, recover, take
from .locks import LeaseConflict

__all__ = ["Lease", "LeaseConflict", "Recovery", "recover", "take"]
