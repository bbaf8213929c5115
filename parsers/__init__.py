"""One file per output format: records -> Events. The names here are what a third party's parser builds on."""

from harness.parsers._base import ParseContext, Parser
from harness.parsers._failures import classify
from harness.parsers._fields import spend

__all__ = ["ParseContext", "Parser", "classify", "spend"]
