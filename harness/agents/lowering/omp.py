"""Oh My Pi."""

from typing import ClassVar

from harness.adapters import Draft
from harness.agents.lowering import PRIVATE_FOLDER, Lowering, Native


class Omp(Lowering):
    native_mechanisms: ClassVar = dict.fromkeys(["skills", "subagents"], "a private folder, given by --plugin-dir")
    skills_folder = ".omp/skills"
    subagents_folder = ".omp/agents"
    subagent_keys = ("model",)

    def apply(self, draft: Draft, native: Native) -> None:
        self.stage_subagents(draft, native)
        if native.skills or native.subagents:
            draft.args.append(f"--plugin-dir={draft.private_path(f'{PRIVATE_FOLDER}/.omp')}")


LOWERING = Omp()
