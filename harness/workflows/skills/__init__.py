"""Skills: programs that a coding agent drives, one operation at a time, by the `yield.v1` protocol.

What imports from here is the SDK for writing one in Python. The other modules supervise programs in any language.
"""

from harness.workflows.skills.sdk import SkillContext, define_skill

__all__ = ["SkillContext", "define_skill"]
