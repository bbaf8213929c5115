"""Leads an agent through writing a skill: design, approval, code, and tests until they pass."""

import shlex
import sys

from harness import SkillContext, define_skill

LANGUAGE = "python"
ATTEMPTS = 3

DESIGN = f"""\
Design the skill that the user wants; the context may hold their wish. Give it a folder, relative to this skill's own:
normally `../NAME`, with NAME in lower case and hyphens. For a prose skill that is to gain a program, give its folder,
and null as the description. Use {LANGUAGE} unless the user asked for another language. List its steps in order.
A check that a command can make is a command. Judgment is an agent task. A decision that is the user's is a question."""
DESIGN_SCHEMA = {
    "type": "object",
    "properties": {
        "folder": {"type": "string", "minLength": 1},
        "description": {"type": ["string", "null"], "description": "What it does, and when an agent should use it."},
        "language": {"enum": ["python", "typescript", "go", "rust"]},
        "steps": {"type": "array", "items": {"type": "string"}, "minItems": 1},
    },
    "required": ["folder", "description", "language", "steps"],
}
WRITE = """\
The folder now holds a starter program, which shows each operation. Rewrite it to take the designed steps. It is run
from the top for every step, so it must reach files, the clock and the network only through its context. Give each
agent task a JSON Schema, bound each loop, and `require` whatever must be true before it completes. Then put an answer
for each task and question in fixtures/responses.json, by its id. The test really runs the commands, so keep them
harmless there: fixtures/test.json can set up and tear down what they need."""
REPAIR = "The new skill's test failed, as the context shows. Mend the cause. Do not weaken a check to make it pass."
REPORT_SCHEMA = {"type": "object", "properties": {"summary": {"type": "string"}}, "required": ["summary"]}


def harness_skill(*arguments: str) -> str:
    return shlex.join([sys.executable, "-m", "harness", "skill", *arguments])


def program(ctx: SkillContext) -> object:
    design = ctx.agent_task("design", DESIGN, ctx.input, DESIGN_SCHEMA)
    folder, steps = design["folder"], "".join(f"\n- {step}" for step in design["steps"])
    question = f"Write {folder} in {design['language']}, with these steps?{steps}"
    if ctx.ask_user("approve", question, ["yes", "no"]) == "no":
        ctx.refused("the design was not approved")
    described = [f"--description={design['description']}"] if design["description"] else []
    made = ctx.run_command("init", harness_skill("init", f"--language={design['language']}", *described, "--", folder))
    if made.exit_code != 0:
        ctx.blocked(made.stderr.strip())
    ctx.agent_task("write", WRITE, design, REPORT_SCHEMA)
    for attempt in range(1, ATTEMPTS + 1):
        tested = ctx.run_command("test", harness_skill("doctor", "--test", "--", folder))
        if tested.exit_code == 0 or attempt == ATTEMPTS:
            break
        ctx.agent_task("repair", REPAIR, {"folder": folder, "output": tested.stdout + tested.stderr}, REPORT_SCHEMA)
    ctx.require(tested.exit_code == 0, "the new skill passes its test", tested)
    return {"folder": folder, "next": "Offer it to agents with `harness skill register`."}


if __name__ == "__main__":
    define_skill(program)
