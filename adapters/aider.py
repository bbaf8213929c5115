"""Aider."""

from harness.adapters._base import Adapter
from harness.adapters._sources import Package
from harness.parsers import Parser


class Aider(Adapter):
    name = "aider"
    executable = "aider"
    parser = Parser
    version = "0.86.2"
    package = Package("pypi", "aider-chat", oldest_runtime="3.10", newest_runtime="3.12")
