"""The logs in the plain tests are written for them, in aider's formats."""

import json
import shlex

import pytest

from harness import HarnessError, RunSpec, build_command, run
from harness.rehearsal import Say, rehearse
from tests.support.agents import say

ASKED = {"event": "message_send_starting"}
EXITED = {"event": "exit", "properties": {"reason": "Completed --message-file"}}


def answered(sent, received, cost=0):
    return {"event": "message_send", "properties": {"prompt_tokens": sent, "completion_tokens": received, "cost": cost}}


def run_logging(stub, events, notices=(), reply="", ending="exit 0", **fields):
    find_logs = 'while [ "$1" != --analytics-log ]; do shift; done'
    chat = "".join(f"> {notice}  \n" for notice in notices)
    model = "LLM RESPONSE 2026-01-01T00:00:00\n" + "".join(f"ASSISTANT {line}\n" for line in reply.splitlines())
    texts = [f'printf %s {shlex.quote(chat)} > "$4"', f'printf %s {shlex.quote(model)} > "$6"']
    entries = [f'{say(event)} >> "$2"' for event in events]
    return run(stub.spec(find_logs, *texts, *entries, ending, harness="aider", **fields))


@pytest.mark.parametrize(("marker", "uses_git"), [(".git/HEAD", True), (".git", True), (".git/empty", False)])
def test_git_is_used_only_where_there_is_a_repository(tmp_path, workdir, marker, uses_git):
    (tmp_path / marker).parent.mkdir(exist_ok=True)
    (tmp_path / marker).touch()

    assert ("--no-git" not in build_command(RunSpec("aider", "Go.", workdir)).args) == uses_git


def test_yes_always_is_for_edit_since_it_declines_shell_commands():
    for policy in ("upstream", "read-only", "edit", "bypass"):
        args = build_command(RunSpec("aider", "Go.", "/work", permission_policy=policy)).args
        assert ("--yes-always" in args) == (policy == "edit")
    with pytest.raises(HarnessError, match="permission_policy"):
        build_command(RunSpec("aider", "", "/work", permission_policy="bypass"), interactive=True)


@pytest.mark.parametrize(("model", "sent"), [("gemini-2.5-pro", "gemini/gemini-2.5-pro"), ("sonnet", "sonnet")])
def test_a_model_gains_its_provider_unless_it_is_an_alias(model, sent):
    assert sent in build_command(RunSpec("aider", "Go.", "/work", model=model)).args


@pytest.mark.parametrize(("shown", "tokens_in", "partial"), [("51", 9949, False), ("2.0k", 7950, True)])
def test_cache_writes_are_not_counted_twice(stub, shown, tokens_in, partial):
    report = f"Tokens: 10k sent, {shown} cache write, 301 cache hit, 43 received.\nCost: $0.01 message, $0.01 session."

    result = run_logging(stub, [ASKED, answered(10_000, 43, 0.01), EXITED], [report], "One.\n\nTwo.")

    assert (result.text, result.tokens_in, result.usage.partial) == ("One.\n\nTwo.", tokens_in, partial)
    assert (result.usage.cache_read, result.cost_usd) == (301, 0.01)


def test_a_cost_of_zero_is_unknown(stub):
    result = run_logging(stub, [ASKED, answered(10, 5), EXITED], model="local/unpriced")

    assert (result.ok, result.tokens_in, result.cost_usd) == (True, 10, None)


@pytest.mark.parametrize(
    ("events", "notice", "kind", "tokens_in"),
    [
        ([ASKED, answered(10, 5), ASKED], "litellm.InternalServerError: OpenAIException - No.", "provider", 10),
        ([ASKED, answered(10, 5)], "Only 3 reflections allowed, stopping.", "limit", 10),
        ([ASKED, answered(999_999, 0)], "Model openai/gpt-5.2 has hit a token limit!", "limit", None),
    ],
)
def test_giving_up_is_a_failure_although_it_exits_0(stub, events, notice, kind, tokens_in):
    result = run_logging(stub, [*events, EXITED], [notice])

    assert (result.exit_code, result.failure.kind, result.tokens_in) == (0, kind, tokens_in)


def test_an_error_that_it_recovered_from_is_no_failure(stub):
    assert run_logging(stub, [ASKED, answered(10, 5), EXITED], ["litellm.RateLimitError: Wait."]).ok


def test_it_is_not_left_waiting_for_a_login_in_the_browser(stub):
    offer = "echo OpenRouter provides free and paid access to many LLMs."

    result = run(stub.spec(offer, "exec sleep 60", harness="aider"))

    assert (result.failure.kind, result.timed_out) == ("auth", False)


@pytest.mark.real
def test_edit_changes_a_file_runs_no_command_and_keeps_the_projects_conventions(workdir):
    (workdir / "RULES.md").write_text("Name things well.\n")
    (workdir / ".aider.conf.yml").write_text(json.dumps({"read": ["RULES.md"]}))
    reply = "made.txt\n```\n<<<<<<< SEARCH\n=======\nmade\n>>>>>>> REPLACE\n```\n\n```bash\ntouch ran\n```"
    spec = RunSpec(
        "aider", "Go.", workdir, model="claude-sonnet-4-5", instructions="Be brief.", permission_policy="edit"
    )

    with rehearse(spec, [Say(reply)]) as rehearsal:
        result = run(rehearsal.spec)

    assert {path.name for path in workdir.iterdir()} == {"RULES.md", ".aider.conf.yml", "made.txt"}
    assert (result.failure, result.text, result.denied_tools) == (None, reply, ["shell"])
    assert result.tokens_in == rehearsal.model.total.tokens_in
    assert all(text in rehearsal.model.requests[0].text for text in ("Name things well.", "Be brief."))
