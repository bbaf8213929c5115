from dataclasses import replace

import pytest

from harness import HarnessError
from harness.agents.definition import Agent
from harness.agents.workflow_files import Script, StepList, load_workflow
from harness.workflows.flows.loading import build_graph


def load(project):
    workflow = load_workflow(agent := Agent.from_folder(project.folder), "flow")
    return (
        replace(workflow, body=build_graph(workflow.body, agent)) if isinstance(workflow.body, StepList) else workflow
    )


def test_markdown_and_yaml_give_the_same_graph(project):
    second = (
        "\ufeff---\r\nagent: reviewer\r\ndepends: 1\r\nschema: {type: object}\r\nrun: {effort: low}\r\n---\r\nGo.\r\n"
    )
    project.write({"flow/1.md": "Do {input} {{now}}", "flow/two.MD": second.encode(), "flow/README.md": "{About}"})
    from_markdown = load(project).body
    (project.folder / "workflows/flow").rename(project.folder / "workflows/other")
    two = {"prompt": "Go.", "agent": "reviewer", "depends_on": ["1"], "output_schema": {"type": "object"}}
    project.steps(**{"1": "Do {input} {{now}}"}, two=two | {"run": {"effort": "low"}})

    assert load(project).body == from_markdown
    assert [(step.name, step.needs) for step in from_markdown.steps] == [("1", {"input"}), ("two", {"1"})]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"flow/a.md": "{b}", "flow/b.md": "{a}"}, "wait for each other: a needs b needs a"),
        ({"flow/a.md": "{a}"}, "a needs a"),
        ({"flow/draft.md": "x", "flow/b.md": "{drft}"}, "b.md: prompt: {drft} names no step. Did you mean 'draft'?"),
        ({"flow/a.md": 'Say {"a": 1}'}, "Write {{ and }}"),
        ({"flow/a.md": "Say }"}, "has a brace with no partner"),
        ({"flow/a.md": "{input.__class__}"}, "names no step"),
        ({"flow/a.md": "{input:>999999999}"}, "takes nothing after its name"),
        ({"flow/a.md": "---\ndepends_on: b, c\n---\nx"}, "Write several as [one, two]"),
        ({"flow/a.md": "---\nagent: reviwer\n---\nx"}, "a.md: agent: there is no 'reviwer'"),
        ({"flow/a.md": "---\ndepend_on: b\n---\nx"}, "Did you mean 'depends_on'?"),
        ({"flow/a.md": "---\nname: b\n---\nx"}, "its path names it 'a'"),
        ({"flow/a.md": "---\nrun: {permission_policy: bypass}\n---\nx"}, "unknown key 'permission_policy'"),
        ({"flow/a.md": "---\nrun: {timeout_seconds: soon}\n---\nx"}, "timeout_seconds: expected a number"),
        ({"flow/a.md": "---\nrun: echo '{input}'\n---\n"}, "is in single quotes"),
        ({"flow/a.md": "---\nrun: |\n  cat <<END\n  # {input}\n  END\n---\n"}, "after a here-document"),
        ({"flow/a.md": "---\nrun: echo $(( {input} + 1 ))\n---\n"}, "in arithmetic"),
        ({"flow/a.md": "---\nrun: echo {inptu}\n---\n"}, "Did you mean 'input'?"),
        ({"flow/a.md": "---\nrun: ls\nagent: reviewer\n---\n"}, "agent: does not go with a command"),
        ({"flow/a.md": " "}, "a.md: prompt: is empty"),
        ({"flow/a.md": "é".encode("latin-1")}, "a.md, line 1: is not UTF-8"),
        ({"flow/input.md": "x"}, "the name 'input' is taken"),
        ({"flow.yaml": "steps: [{name: a, prompt: x}, {name: a, prompt: y}]"}, "the name 'a' is taken"),
        ({"flow.yaml": "steps: [{prompt: x}]"}, "step 1: needs a name"),
        ({"flow.yaml": "steps: {a: x}"}, "expected a list"),
        ({"flow.yaml": "version: 2"}, "has format version 2"),
        ({"flow.yaml": "version: 2\nstages: []"}, "has format version 2"),
        ({"flow.yaml": "steps: [" + "{name: a}," * 1001 + "]"}, "more than 1,000 steps"),
        ({"flow.yaml": "", "flow/a.md": "x"}, "both define 'flow'"),
        ({"flow.yaml": "script_path: ../../outside.js"}, "no file in the agent's folder. Copy it there"),
        ({"flow.yaml": "steps:\n- name: a\n  run: ! grep -q TODO a.py"}, "Quote a value that starts with !"),
        ({"flow.yaml": 'steps:\n- name: a\n  run: "! grep -q \\bTODO a.py"'}, "run: has a backspace"),
        ({"flow/a.md": "---\nrun: [ -f done ]\n---"}, "Put the value in quotes"),
        ({"flow/workflow.py": "", "flow/script.js": ""}, "has both"),
        ({"flow/script.js": " "}, "its script is empty"),
        ({"flow/workflow.yaml": "description: Nothing."}, "has no steps"),
        ({"flaw/a.md": "x"}, "has no workflow 'flow'. Did you mean 'flaw'?"),
    ],
)
def test_a_fault_is_refused_by_name(project, files, message):
    project.write(files)

    with pytest.raises(HarnessError) as refusal:
        load(project)

    assert message in refusal.value.message


@pytest.mark.parametrize(
    ("files", "script"),
    [
        ({"flow/script.js": "return 1\n"}, Script("return 1")),
        ({"flow.yml": "script: return 1"}, Script("return 1")),
        ({"flow/workflow.yaml": "scriptPath: tools/it.js", "../tools/it.js": "return 1"}, Script("return 1")),
        ({"flow/workflow.yaml": "language: javascript\nnative_name: audit"}, Script(None, "audit")),
    ],
)
def test_each_way_to_give_a_script(project, files, script):
    project.write(files)

    assert load(project).body == script


def test_a_saved_agent_has_the_same_workflow(project, tmp_path):
    project.write({"flow/script.js": "return args", "flow/workflow.yaml": "description: Echo.\nargs: [1]"})

    Agent.from_folder(project.folder).save(tmp_path / "copy")

    copy = load_workflow(Agent.from_folder(tmp_path / "copy"), "flow")
    assert copy == load(project)
    assert (copy.description, copy.args) == ("Echo.", [1])


@pytest.mark.parametrize(
    "files", [{"flow.yaml": "steps:\n- name: a\n  run: echo #1"}, {"flow/a.md": "---\nagent:\nrun: echo #1\n---"}]
)
def test_a_command_that_a_comment_cuts_short_is_warned_of(project, files):
    project.write(files)

    assert ["line 3: `run` ends at ' #'" in warning for warning in project.run().warnings] == [True]
