"""The `ask_user` operation. Whoever puts the question to a person, the answer is checked and kept here."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from harness.workflows.engine.journal import RunJournal
from harness.workflows.engine.rejections import reject


@dataclass(frozen=True)
class Question:
    text: str
    options: Mapping[str, str] = field(default_factory=dict)
    """The label of each value that may be chosen. With none, any text will do."""

    def check(self, answer: object) -> None:
        if not isinstance(answer, str):
            reject("schema-invalid", "the answer to a question must be text")
        if self.options and answer not in self.options:
            reject("schema-invalid", f"{answer!r} is not one of {', '.join(map(repr, self.options))}")


Asker = Callable[[Question], str | None]
"""Puts a question to a person. None means that nobody is there, or that they left it for later."""


def ask_user(journal: RunJournal, key: str, question: Question, ask: Asker) -> str | None:
    """The answer to a requested operation: the recorded one, or else one from `ask`. With None the run must pause."""
    operation = journal.history.operations[key]
    if operation.state != "finished":
        if (answer := ask(question)) is None:
            return None
        question.check(answer)
        journal.finish(key, {"value": answer})
    return str(operation.result["value"])
