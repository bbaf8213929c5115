"""pi's RPC mode, and Oh My Pi's SDK behind a bridge that speaks the same protocol."""

from harness.sessions.backends.pi.omp_sdk import OmpSdk
from harness.sessions.backends.pi.rpc import PiRpc

__all__ = ["OmpSdk", "PiRpc"]
