"""One execution of a skill's program, against a journal."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from harness.contract.result import SubprocOutcome
from harness.process.steps import drive
from harness.process.subprocesses import SubprocessOptions
from harness.scope.scope import Scope
from harness.workflows.engine.history import Operation, RunEnd
from harness.workflows.engine.rejections import reject
from harness.workflows.skills.sdk import INPUT_VARIABLE, JOURNAL_VARIABLE
from harness.workflows.skills.skill import Skill
from harness.workflows.skills.wire import Output, Request, journal_text, parse_output

# The first execution may have to compile the program.
_TIMEOUT_SECONDS = 300
_MAX_OUTPUT_BYTES = 32 << 20
_QUOTED_CHARACTERS = 2000


@dataclass(frozen=True)
class Program:
    scope: Scope
    skill: Skill
    digest: str
    run_id: str
    input: Any = None
    log: Callable[[str], object] | None = None
    """Is given what a successful execution printed to stderr."""

    @property
    def identity(self) -> dict[str, str]:
        return {"name": self.skill.name, "digest": self.digest}

    def execute(self, finished: Sequence[Operation]) -> Output:
        """What comes after these operations."""
        outcome = self._run(journal_text(self.run_id, self.identity, finished))
        if outcome.exit_code != 0:
            reject("program-failed", describe_failure(self.skill.argv, outcome))
        if outcome.stdout_truncated:
            reject("program-failed", f"the program printed over the limit of {_MAX_OUTPUT_BYTES >> 20} MiB")
        if self.log and outcome.stderr:
            self.log(outcome.stderr)
        output = parse_output(outcome.stdout, self.run_id)
        if isinstance(output.step, Request) and output.step.sequence != len(finished) + 1:
            reject(
                "diverged", f"operation {len(finished) + 1} is next, but the program asks for {output.step.sequence}"
            )
        return output

    def confirm(self, operations: Sequence[Operation]) -> None:
        """Check that the program still asks for all of these. Yield's SDKs do not notice when it ends too soon."""
        if operations:
            recorded, step = Request.of(operations[-1]), self.execute(operations[:-1]).step
            if not recorded.is_same_as(step):
                instead = "ends" if isinstance(step, RunEnd) else f"asks for {step.id!r}, which differs"
                problem = f"the journal holds {recorded.id!r}, but the program {instead}"
                reject("diverged", f"at operation {recorded.sequence}, {problem}")

    def _run(self, journal: str) -> SubprocOutcome:
        # The input has a file of its own, since the protocol allows the journal no further member.
        contents = {JOURNAL_VARIABLE: journal, INPUT_VARIABLE: json.dumps(self.input)}
        options = SubprocessOptions(
            extra_env=self.skill.env, timeout_seconds=_TIMEOUT_SECONDS, max_output_bytes=_MAX_OUTPUT_BYTES
        )
        return drive(self.scope.run_command(self.skill.argv, cwd=self.skill.folder, file_variables=contents, **options))


def describe_failure(argv: Sequence[str], outcome: SubprocOutcome) -> str:
    if outcome.launch_error:
        return outcome.launch_error
    ending = "timed out" if outcome.timed_out else f"exited with {outcome.signal or outcome.exit_code}"
    return f"`{' '.join(argv)}` {ending}\n{(outcome.stderr or outcome.stdout)[-_QUOTED_CHARACTERS:]}".rstrip()
