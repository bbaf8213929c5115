import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from harness import HarnessError, RunSpec, open_record, replay, run
from harness.records.atif import to_atif
from harness.records.calls import CallLog, read_calls
from harness.records.conversations import conversations_folder
from harness.rehearsal import HttpError, Say, ScriptedModel, Shell, allow_shell
from tests.gateway.support import KEY, LOOP, chat_reply, provider, shell, spec_at
from tests.support.agents import FINISH, say
from tests.support.cli import harness

LONG = "line\n" * 1000
WORK = [shell("pwd; date; echo made > made"), HttpError(529), shell("cat notes"), shell("ls"), Say("Done.")]


@pytest.fixture
def recorded(stub, workdir, tmp_path):
    """A run whose endpoint has since gone, and whose key is set no more."""
    (workdir / "notes").write_text("3 passed")
    with ScriptedModel(WORK) as model, pytest.MonkeyPatch.context() as patch:
        patch.setenv("MY_KEY", KEY)
        return run(spec_at(stub, model.url, endpoint={"key_env": "MY_KEY"}, record=tmp_path / "records"))


@pytest.fixture
def elsewhere(tmp_path):
    (folder := tmp_path / "elsewhere").mkdir()
    return folder


def test_a_replay_runs_the_tools_again_on_the_recorded_replies(recorded, elsewhere, tmp_path):
    (elsewhere / "notes").write_text("3 passed")

    again = replay(recorded.run_id, elsewhere, tmp_path / "records")

    assert (again.failure, again.diverged_at, again.rehearsal, again.warnings) == (None, None, True, [])
    assert (again.tokens_in, again.usage.calls, (elsewhere / "made").read_text()) == (recorded.tokens_in, 4, "made\n")


@pytest.mark.parametrize("has_own_home", [False, True])
def test_a_replay_has_the_users_home_if_the_run_had_and_never_the_key(stub, tmp_path, monkeypatch, has_own_home):
    for name, value in {"HOME": str(tmp_path), "MY_KEY": KEY, "A_COPY": KEY}.items():
        monkeypatch.setenv(name, value)
    look = shell('echo "$HOME $MY_KEY $A_COPY" > seen; touch "$CLAUDE_CONFIG_DIR/projects/history"')
    with ScriptedModel([look, Say("Done.")]) as model:
        spec = spec_at(stub, model.url, endpoint={"key_env": "MY_KEY"}, record=tmp_path / "records")
        first = run(replace(spec, env={"HOME": "/nowhere"} if has_own_home else None))

    assert replay(first.run_id, record_dir=spec.record).diverged_at is None

    [home] = (spec.workdir / "seen").read_text().split()
    assert (home == str(tmp_path), len(list(conversations_folder().glob("*/*")))) == (not has_own_home, 1)


def test_a_replay_names_the_first_call_that_differs(recorded, elsewhere, tmp_path):
    (elsewhere / "notes").write_text("2 passed")
    (elsewhere / "another-file").touch()

    done = harness(
        "replay", recorded.run_id[:8], "--workdir", elsewhere, "--record-dir", tmp_path / "records", "--json"
    )

    assert (done.status, done.json["ok"], done.json["diverged_at"]) == (1, True, 4)
    assert "3 passed" in done.json["divergence"] and "2 passed" in done.json["divergence"]


@pytest.mark.parametrize(
    ("then", "now", "diverges"),
    [
        ("[main 3f2a1b9] Fix it", "[main 90cc41e] Fix it", False),
        ("-rw-r--r-- 12 Dec 30 23:59 a", "-rw-r--r-- 12 Jan  2 00:01 a", False),
        ("Saved to /data/conversations/pi/0123456789abcdef/history/x.txt", "Saved to /tmp/home/y.txt", False),
        ("-rw-r--r-- 12 Dec 30 23:59 a", "-rw-r--r-- 13 Dec 30 23:59 a", True),
        ("task_id: bash-9d3wyuzc", "task_id: bash-7nv6tuna", False),
        pytest.param(f"{LONG}1 [truncated] 8{LONG}", f"{LONG}12 [truncated] 9{LONG}", False, id="cut"),
        pytest.param(f"{LONG}[truncated] {LONG}ok", f"{LONG}[truncated] {LONG}failed", True, id="cut-and-changed"),
        pytest.param(f"{LONG}1{LONG}", f"{LONG}2{LONG}", True, id="whole"),
        ("1234567 rows", "1234568 rows", True),
        ("src/tmp/a.py", "src/tmp/b.py", True),
    ],
)
def test_only_what_differs_in_every_run_is_no_divergence(stub, workdir, tmp_path, then, now, diverges):
    (workdir / "notes").write_text(then)
    first = run(spec_at(stub, "ollama", rehearse=[shell("cat notes"), Say("Done.")], record=tmp_path / "records"))
    (workdir / "notes").write_text(now)
    assert replay(first.run_id, record_dir=tmp_path / "records").diverged_at == (2 if diverges else None)


def test_a_replay_that_ends_early_has_diverged(recorded, tmp_path):
    executable = open_record(recorded.run_id, tmp_path / "records").index["options"]["executable"]
    with open(executable, "w") as stub:
        stub.write("#!/bin/sh\n")
    assert replay(recorded.run_id, record_dir=tmp_path / "records").diverged_at == 1


def test_a_run_that_had_no_gateway_cannot_be_replayed(stub, tmp_path):
    plain = run(stub.spec(FINISH, record=tmp_path))
    with pytest.raises(HarnessError, match="Only a run with an `endpoint`"):
        replay(plain.run_id, record_dir=tmp_path)


def test_calls_of_format_1_are_still_replayed(stub, workdir, tmp_path):
    (workdir / "notes").write_text("3 passed")
    [index] = shutil.copytree(Path(__file__).with_name("calls-format-1"), tmp_path / "records").glob("*/record.json")
    stored = json.loads(index.read_text())
    stored["options"]["executable"] = str(spec_at(stub, "http://127.0.0.1:9").executable)
    index.write_text(json.dumps(stored))

    again = replay(stored["run_id"], workdir, tmp_path / "records")

    assert (again.failure, again.diverged_at, again.usage.calls) == (None, None, 3)
    assert (again.tokens_in, (workdir / "made").read_text()) == (stored["outcome"]["tokens_in"], "made\n")


def logged(folder, requests):
    folder.mkdir()
    with open(folder / "calls.jsonl", "w") as file:
        log = CallLog(lambda entry: print(json.dumps(entry), file=file))
        for request in requests:
            call = log.begin("anthropic", "/v1/messages", request.copy)
            call.head(200, {})
            for byte in "é".encode():
                call.data(bytes([byte]) * (1 if len(requests) > 2 else 70_000))
            call.end(None, None, is_side_call=False)
    return (folder / "calls.jsonl").stat().st_size


def conversations(length):
    """Two at once, each with a clock in its first message and a cache mark that moves along, as CLIs have."""
    for turn in range(length):
        for name in "ab":
            said = [{"text": f"{name} {number} " * 50} for number in range(turn + 1)]
            messages = [{"text": f"It is {turn} o'clock."}, *said[:-1], {**said[-1], "cache_control": {}}]
            yield {"model": "m", "tools": [{"name": name * 1000}], "stop": [], "messages": messages}


def test_calls_are_kept_whole_in_space_that_grows_with_the_conversation(tmp_path):
    short, long = (logged(tmp_path / str(length), list(conversations(length))) for length in (40, 120))

    assert long < 3.1 * short
    assert [call.request for call in read_calls(tmp_path / "120")] == list(conversations(120))


def test_a_long_reply_is_kept_byte_for_byte(tmp_path):
    logged(tmp_path / "record", [{"model": "m"}])
    assert read_calls(tmp_path / "record")[0].reply == b"\xc3" * 70_000 + b"\xa9" * 70_000


def test_a_call_that_makes_no_step_does_not_shift_the_usage_of_the_later_steps(stub, tmp_path):
    def answer(call):
        number = len(call.server.seen)
        call.reply(chat_reply(id=f"tool{number}", usage={"prompt_tokens": 10**number, "completion_tokens": 1}))

    def step(id):
        used = {"type": "tool_use", "id": id, "name": "Bash", "input": {}}
        output = {"type": "tool_result", "tool_use_id": id, "content": ""}
        said = {"type": "assistant", "message": {"id": id, "content": [used]}}
        return LOOP, say(said), say({"type": "user", "message": {"content": [output]}})

    with provider(answer) as server:
        result = run(spec_at(stub, server.url, LOOP, *step("tool2"), *step("tool3"), record=tmp_path / "records"))

    steps = to_atif(open_record(result.run_id, tmp_path / "records"))["steps"]
    assert [each["metrics"]["prompt_tokens"] for each in steps if "metrics" in each] == [110, 1000]


@pytest.mark.real
@pytest.mark.parametrize("name", ["claude-code", "codex", "pi"])
def test_a_real_cli_is_replayed_and_each_step_has_its_usage(name, workdir, elsewhere, tmp_path):
    script = [Shell("ls; pwd; echo made > made"), Say("Done.")]
    spec = allow_shell(RunSpec(name, "Go.", workdir, endpoint="ollama", rehearse=script, record=tmp_path / "records"))
    first = run(replace(spec, timeout_seconds=100))

    same, other = (replay(first.run_id, elsewhere, spec.record) for _ in range(2))

    assert (same.failure, same.diverged_at, same.text, (elsewhere / "made").exists()) == (None, None, "Done.", True)
    assert other.diverged_at == 2
    steps = to_atif(open_record(first.run_id, spec.record))["steps"]
    assert [step["metrics"]["prompt_tokens"] for step in steps[1:]] == [1411, 1511]
