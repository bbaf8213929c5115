"""A Command as one line for a POSIX shell."""

from __future__ import annotations

import os
import shlex
from collections.abc import Collection

from harness.contract.command import Command
from harness.scope.launching import command_environment, locate


def shell_line(command: Command, *, interactive: bool, inherit_env: bool = True) -> str:
    """One line of printable text, whatever the command holds. It changes nothing in the shell that runs it."""
    steps = [shlex.join(["cd", str(command.cwd)])]
    start = f"exec {shlex.join(_argv(command, inherit_env))}"
    if command.stdin is None:
        steps.append(start if interactive else f"{start} </dev/null")
    elif command.stdin_is_file:
        steps += ["f=$(mktemp)", f'printf %s {shlex.quote(command.stdin)} >"$f"', 'exec <"$f"', 'rm "$f"', start]
    else:
        steps.append(f"printf %s {shlex.quote(command.stdin)} | {start}")
    line = f"({' && '.join(steps)})"
    # Not every shell has $'\n', and none has another way to quote a control character.
    return line if line.isprintable() else f'eval "$(printf %b {shlex.quote("".join(map(_escaped, line)))})"'


def exposure_warnings(command: Command, given: Collection[str]) -> list[str]:
    """Of the caller's own values in the line: the variables `given`, and inherited ones that an adapter added to."""
    names = sorted(name for name in command.env if name != "PWD" and (name in given or name in os.environ))
    if not names:
        return []
    return [
        f"the line holds the value of {', '.join(names)}, which other users can read in `ps` while a shell or tmux has "
        "it as an argument. For a secret, put `env` in a private file and start `harness exec --spec FILE`, or set "
        "the variables of `--json` yourself."
    ]


def _argv(command: Command, inherit_env: bool) -> list[str]:
    found, path_addition = locate(command.cmd, command_environment(command, inherit=inherit_env))
    program = [command.cmd if inherit_env else found]
    if "=" in program[0]:  # `env` would take it for a variable.
        program = ["/bin/sh", "-c", 'exec "$0" "$@"', *program]
    drops = [word for name in command.unset_env for word in ("-u", name)] if inherit_env else ["-i"]
    variables = [f"{name}={value}" for name, value in {**command.env, **path_addition}.items()]
    return ["env", *drops, *variables, *program, *command.args]


def _escaped(character: str) -> str:
    """For `printf %b`. Between double quotes, an interactive shell may look for `!` in its history."""
    if character.isprintable() and character not in "\\!":
        return character
    return r"\n" if character == "\n" else "".join(f"\\0{byte:03o}" for byte in os.fsencode(character))
