"""Have the agent mend a project until its tests pass. The tests decide that, and the agent's word does not."""

import shlex

from harness import define_skill

ATTEMPTS = 3
REPORT = {"type": "object", "properties": {"cause": {"type": "string"}}, "required": ["cause"]}


def program(ctx):
    given = ctx.input or {}
    folder = given.get("folder") or ctx.ask_user("folder", "What is the full path of the project?")
    command = given.get("command") or ctx.ask_user("command", "What command runs its tests?")
    test = f"cd {shlex.quote(folder)} && {command}"
    causes = []
    tests = ctx.run_command("test", test)
    while tests.exit_code != 0 and len(causes) < ATTEMPTS:
        context = {"folder": folder, "command": command, "output": (tests.stdout + tests.stderr)[-4000:]}
        report = ctx.agent_task("fix", "Make the tests pass, without changing them.", context, REPORT)
        causes.append(report["cause"])
        tests = ctx.run_command("test", test)
    ctx.require(tests.exit_code == 0, "the tests pass", tests)
    return {"causes": causes}


if __name__ == "__main__":
    define_skill(program)
