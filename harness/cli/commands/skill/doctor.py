from collections.abc import Callable
from typing import Annotated

import typer

from harness.cli.commands.skill._flags import Agents, Folder, Input, Root, read_input
from harness.cli.exits import FAILED, OK
from harness.cli.flags import Json
from harness.cli.output import STDERR, STDOUT, print_json
from harness.cli.text import Styled
from harness.contract.checks import invalid
from harness.contract.errors import HarnessError
from harness.workflows.skills.agents import choose_agents
from harness.workflows.skills.fixtures import try_skill
from harness.workflows.skills.pointers import describe_skills, plan_pointers, project_root
from harness.workflows.skills.program import Program
from harness.workflows.skills.runs import skill_scope
from harness.workflows.skills.skill import Skill, load_skill, read_description


def command(
    folder: Folder,
    agent: Agents = None,
    root: Root = None,
    test: Annotated[bool, typer.Option("--test", help="Also run it with its fixtures.")] = False,
    input_file: Input = None,
    as_json: Json = False,
) -> int:
    """Check a skill's guide, that its program starts, and with --agent that its pointers are up to date.

    Exits 1 if anything is wrong.
    """
    skill, given = load_skill(folder), read_input(input_file)
    checks: dict[str, Callable[[], object]] = {"guide": lambda: read_description(skill.folder)}
    if test:
        checks["test"] = lambda: _check_fixtures(skill, given)
    else:
        checks["program"] = lambda: _check_program(skill, given)
    if agent:
        checks["pointers"] = lambda: _check_pointers(skill, root, agent)
    problems = {name: _problem(check) for name, check in checks.items()}
    if as_json:
        listed = [{"name": name, "problem": problem} for name, problem in problems.items()]
        print_json({"ok": not any(problems.values()), "checks": listed})
    else:
        for name, problem in problems.items():
            STDOUT.line(Styled(f"✗ {name}  ", "bold red") if problem else Styled(f"✓ {name}", "green"), problem or "")
    return FAILED if any(problems.values()) else OK


def _problem(check: Callable[[], object]) -> str | None:
    try:
        check()
    except HarnessError as error:
        return error.message
    return None


def _check_program(skill: Skill, given: object) -> None:
    with skill_scope() as scope:
        Program(scope, skill, skill.digest(), "doctor", given).execute([])


def _check_fixtures(skill: Skill, given: object) -> None:
    if problems := try_skill(skill, input=given, log=STDERR.write).problems:
        invalid(skill.name, "; ".join(problems))


def _check_pointers(skill: Skill, root: str | None, agents: list[str]) -> None:
    project = project_root(root, skill.folder)
    changes = plan_pointers(describe_skills([skill.folder]), project, choose_agents(agents, project))
    if stale := [str(change.path) for change in changes if change.action != "keep"]:
        invalid(", ".join(stale), "missing or out of date. Run `harness skill register`.")
