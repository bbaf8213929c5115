"""One file per CLI: RunSpec -> Command. The names here are what a third party's adapter builds on."""

from harness.adapters._base import Adapter, Package
from harness.adapters._draft import Draft
from harness.adapters._stage import ShellGrant, Stage, Staging

__all__ = ["Adapter", "Draft", "Package", "ShellGrant", "Stage", "Staging"]
