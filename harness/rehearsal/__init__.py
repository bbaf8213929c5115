"""Real CLIs against a scripted model, so that a pipeline can be tested for free.

with rehearse(spec, [Shell("echo hi > hi.txt"), Say("Done.")]) as rehearsal:
    result = run(rehearsal.spec)
assert result.tokens_in == rehearsal.model.total.tokens_in
"""

from harness.contract.script import CallTool, HttpError, Say, Shell, Stall
from harness.rehearsal.staging import Rehearsal, allow_shell, load_script, rehearse
from harness.scripted_model import ScriptedModel

__all__ = [
    "CallTool",
    "HttpError",
    "Rehearsal",
    "Say",
    "ScriptedModel",
    "Shell",
    "Stall",
    "allow_shell",
    "load_script",
    "rehearse",
]
