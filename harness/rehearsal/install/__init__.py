"""Installing a CLI from its makers' package into harness's own data folder."""

from harness.rehearsal.install.installing import Installed, install

__all__ = ["Installed", "install"]
