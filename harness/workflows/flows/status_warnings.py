"""A program written for Yoke tests for the status "succeeded", and would take the wrong branch in silence here."""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Container

from harness.agents.workflow_files import Program
from harness.workflows.flows.programs import Main


def status_warnings(program: Program | Main) -> list[str]:
    """One for each line that makes the comparison. Modules that the program imports are not read."""
    try:
        path, code, lines = _source_of(program)
        nodes = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.expr | ast.stmt | ast.pattern)]
    except (OSError, TypeError, SyntaxError):  # A function that has no source to be found.
        return []
    if not any(isinstance(node, ast.Attribute) and node.attr == "status" for node in nodes):
        return []
    assignments = (node for node in nodes if isinstance(node, ast.Assign) and _says_succeeded(node.value, ()))
    aliases = {target.id for node in assignments for target in node.targets if isinstance(target, ast.Name)}
    tests = (node for node in nodes if isinstance(node, ast.Compare | ast.MatchValue) and node.lineno in lines)
    advice = 'compares with "succeeded", but the status of a step that succeeded is "ok". Test `step.ok`.'
    found = sorted({node.lineno for node in tests if _says_succeeded(node, aliases)})
    return [f"{path}, line {line}: {advice}" for line in found]


def _source_of(program: Program | Main) -> tuple[object, str | bytes, Container[int]]:
    """The file, its code, and which of its lines are the program's."""
    if isinstance(program, Program):
        return program.path, program.code, range(sys.maxsize)
    own, first = inspect.getsourcelines(program)
    return inspect.getfile(program), "".join(inspect.findsource(program)[0]), range(first, first + len(own))


def _says_succeeded(node: ast.AST, aliases: Container[str]) -> bool:
    """Whether it is that status, or a comparison, pattern or collection that has it as a member."""
    match node:
        case ast.Constant(value="succeeded") | ast.Attribute(attr="SUCCEEDED"):
            return True
        case ast.Name(id=name):
            return name in aliases
        case ast.Compare() | ast.MatchValue() | ast.Tuple() | ast.List() | ast.Set():
            return any(_says_succeeded(member, aliases) for member in ast.iter_child_nodes(node))
    return False
