"""mini-swe-agent."""

from harness.adapters._base import Adapter
from harness.adapters._sources import Package
from harness.parsers import Parser


class MiniSweAgent(Adapter):
    name = "mini-swe-agent"
    executable = "mini"
    parser = Parser
    version = "2.4.6"
    package = Package("pypi", "mini-swe-agent", oldest_runtime="3.10", companions=("litellm==1.81.10",))
