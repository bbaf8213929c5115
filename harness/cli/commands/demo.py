from pathlib import Path

from harness.cli.exits import FAILED, OK
from harness.cli.flags import Json
from harness.cli.output import STDOUT, print_json
from harness.cli.progress import Progress
from harness.cli.text import Styled
from harness.contract.data import plain_fields
from harness.verification import demo


def command(as_json: Json = False) -> int:
    """See a run, and a runaway agent stopped. It needs no key and no network.

    All happens in a scratch folder, which is removed. Exits 1 if either part goes wrong.
    """
    with demo.scratch_project() as project:
        ok = _report(project) if as_json else _present(project)
    return OK if ok else FAILED


def _report(project: Path) -> bool:
    repair, runaway = demo.repair(project, None), demo.stop_runaway(project, lambda pids: None)
    ok = repair.ok and runaway.ok
    print_json({"ok": ok, "run": repair.result.to_dict(), "changes": repair.changes, "runaway": plain_fields(runaway)})
    return ok


def _present(project: Path) -> bool:
    ok = all([_present_repair(project), _present_runaway(project)])
    STDOUT.line("\nNext: ", Styled("harness doctor", "bold"), " shows which agents this machine can run.")
    return ok


def _present_repair(project: Path) -> bool:
    _heading("1. A run", "The built-in agent, at work in a scratch folder. The model is scripted.")
    STDOUT.line(Styled(f"> {demo.PROMPT}", "bold"))
    progress = Progress()
    repair = demo.repair(project, progress.show)
    progress.conclude(repair.result)
    STDOUT.line("\nOn disk:" if repair.changes else "\nNothing changed on disk.")
    for line in repair.changes:
        STDOUT.line(Styled(line, "green" if line.startswith("+") else "red"))
    return repair.ok


def _present_runaway(project: Path) -> bool:
    def counted(pids: list[int]) -> None:
        STDOUT.line(Styled("● ", "cyan"), Styled(f"{len(pids)} processes alive", "bold"), _listed(pids))
        STDOUT.line(
            Styled("● ", "cyan"), Styled("cancel", "bold"), f" SIGTERM, {demo.GRACE_SECONDS}s of grace, SIGKILL"
        )

    STDOUT.line()
    _heading("2. A runaway", "A stand-in for an agent: it ignores SIGTERM, and so do its detached children.")
    runaway = demo.stop_runaway(project, counted)
    tally = f"{len(runaway.alive_after)} of {len(runaway.alive_before)} still alive"
    if runaway.ok:
        STDOUT.line(Styled("\n✓ no survivors", "bold green"), f"  each process was looked up again: {tally}")
    else:
        STDOUT.line(Styled("\n✗ failed", "bold red"), f"  {tally}", _listed(runaway.alive_after))
    return runaway.ok


def _heading(title: str, explanation: str) -> None:
    STDOUT.line(Styled(f"── {title} ".ljust(min(STDOUT.width, 78), "─"), "bold cyan"))
    STDOUT.line(Styled(f"{explanation}\n", "dim"))


def _listed(pids: list[int]) -> Styled:
    return Styled("".join(f" {pid}" for pid in pids), "dim")
