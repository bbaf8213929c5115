"""Mistral Vibe."""

from harness.adapters._base import Adapter
from harness.adapters._sources import Package
from harness.parsers import Parser


class MistralVibe(Adapter):
    name = "mistral-vibe"
    executable = "vibe"
    parser = Parser
    version = "3.0.2"
    package = Package("pypi", "mistral-vibe", oldest_runtime="3.12")
