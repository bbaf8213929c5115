"""Kilo Code's CLI, which is built on opencode."""

from harness.agents.lowering.opencode import Opencode


class Kilo(Opencode):
    variable = "KILO_CONFIG_CONTENT"
    skills_folder = ".kilo/skills"
    subagents_folder = ".kilo/agents"


LOWERING = Kilo()
