"""What reaches a CLI in a rehearsal."""

from dataclasses import replace

import pytest

from harness import Agent, HarnessError, RunSpec, batch_report, open_record, run, run_batch, run_workflow
from harness.rehearsal import Say, rehearse


@pytest.mark.parametrize(
    ("harness", "name"),
    [
        ("claude-code", "ANTHROPIC_API_KEY"),
        ("claude-code", "ANTHROPIC_FOUNDRY_RESOURCE"),
        ("claude-code", "CLAUDE_CODE_USE_BEDROCK"),
        ("claude-code", "CLAUDE_CONFIG_DIR"),
        ("claude-code", "AWS_SECRET_ACCESS_KEY"),
        ("codex", "OPENAI_API_KEY"),
        ("codex", "https_proxy"),
        ("gemini", "GOOGLE_GENAI_USE_VERTEXAI"),
        ("opencode", "XDG_DATA_HOME"),
    ],
)
def test_env_reaches_the_tools_but_cannot_lead_to_an_account(stub, harness, name):
    spec = stub.spec("env", harness=harness, env={name: "the-real-one", "PROJECT_COLOUR": "blue"})

    with rehearse(spec) as rehearsal:
        seen = run(rehearsal.spec).stdout

    assert "PROJECT_COLOUR=blue" in seen
    assert "the-real-one" not in seen


SCHEMA = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}


def test_the_default_answer_fits_the_schema_in_a_run_as_in_a_workflow(workdir):
    async def main(ctx):
        return (await ctx.agent("main", "Count.")).data

    spec = RunSpec("builtin", "Count.", workdir, output_schema=SCHEMA, rehearse=True)

    assert run(spec).data == run_workflow(main, replace(spec, agent=Agent("Work."))).data == {"count": 1}


def test_a_record_has_the_script_and_nothing_of_the_scripted_models_address(workdir, tmp_path):
    result = run(RunSpec("builtin", "Go.", workdir, rehearse=[Say("Hi.")], record=tmp_path / "runs", env={"A": "b"}))

    index = open_record(result.run_id, tmp_path / "runs").index
    assert (result.text, result.rehearsal) == ("Hi.", True)
    assert (index["options"]["rehearse"], index["env_names"]) == ([{"say": "Hi."}], ["A"])


def test_a_block_plays_the_specs_script_unless_it_is_given_another(workdir):
    spec = RunSpec("builtin", "Go.", workdir, rehearse=[Say("The spec's.")])
    with rehearse(spec) as own, rehearse(spec, [Say("Another.")]) as other:
        assert (run(own.spec).text, run(other.spec).text) == ("The spec's.", "Another.")


def test_an_empty_script_is_still_a_rehearsal(workdir):
    assert run(RunSpec("builtin", "Go.", workdir, rehearse=())).raise_for_status().rehearsal


def test_a_batch_is_rehearsed_whole_or_not_at_all(tmp_path):
    runs = [{"harness": "builtin", "rehearse": True}, {"harness": "builtin", "name": "real"}]
    with pytest.raises(HarnessError, match="rehearse: must be set for every run or for none"):
        run_batch({"tasks": [{"id": "a", "prompt": "Go."}], "runs": runs}, tmp_path / "out")

    run_batch({"tasks": [{"id": "a", "prompt": "Go."}], "runs": runs[:1]}, tmp_path / "out")
    assert batch_report(tmp_path / "out").rehearsal
