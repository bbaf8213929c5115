"""What the commands for hosts share."""

from typing import Annotated

import typer

from harness.cli.run_flags import RunFlags
from harness.contract.spec import RunSpec

Interactive = Annotated[
    bool | None, typer.Option("--interactive", help="The CLI's terminal interface. The prompt may be left out.")
]

# The fields that do nothing unless harness itself runs the command.
NEED_A_SUPERVISOR = (
    "timeout_seconds",
    "inactivity_timeout_seconds",
    "grace_seconds",
    "max_cost_usd",
    "max_tokens",
    "max_memory_bytes",
    "max_processes",
    "max_output_bytes",
    "prices",
    "record",
    "record_dir",
)


def hosted_spec(flags: RunFlags, prompt: str | None, *, interactive: bool) -> RunSpec:
    return flags.spec(prompt, prompt="") if interactive else flags.spec(prompt)
