"""Skills for tests to run."""

import json
import textwrap

from harness.workflows.skills.runs import Runs
from harness.workflows.skills.skill import load_skill
from tests.support.cli import harness

SCORE = {"type": "object", "properties": {"score": {"type": "integer"}}, "required": ["score"]}
REVIEW = f"""
    check = ctx.run_command("check", "echo x >> count; echo clean")
    ctx.require(check.exit_code == 0, "the check passes", check)
    review = ctx.agent_task("review", "Score it.", {{"check": check.stdout}}, {SCORE})
    if ctx.ask_user("ship", "Ship?", [{{"value": "yes", "label": "Ship it"}}, {{"value": "no"}}]) == "no":
        ctx.refused("not approved")
    return review
"""


def write_skill(folder, body=REVIEW, *, sdk="harness", **manifest):
    """A Python skill, with `body` as its program's. Returns its runs."""
    folder.mkdir(parents=True, exist_ok=True)
    program = textwrap.indent(textwrap.dedent(body), "    ")
    source = f"from {sdk} import define_skill\ndef program(ctx):\n{program}\ndefine_skill(program)\n"
    (folder / "main.py").write_text(source)
    (folder / "SKILL.md").write_text(f"---\nname: {folder.name}\ndescription: Reviews a change.\n---\n")
    write_json(folder / "skill.json", {"version": 1, "language": "python", "run": ["python", "main.py"], **manifest})
    return Runs(load_skill(folder))


def write_json(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data))
    return path


def skill_command(*arguments, **options):
    return harness("skill", *arguments, **options)
