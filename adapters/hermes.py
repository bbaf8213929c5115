"""Hermes Agent."""

from harness.adapters._base import Adapter
from harness.adapters._sources import Package
from harness.parsers import Parser


class Hermes(Adapter):
    name = "hermes"
    executable = "hermes"
    parser = Parser
    version = "0.19.0"
    package = Package("pypi", "hermes-agent", oldest_runtime="3.11", newest_runtime="3.13", companions=("hermes-agent[acp]",))
