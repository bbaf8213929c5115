import json
import os
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import anyio
import pytest

from harness import HarnessError, run, run_async, stream
from harness.records.reading import list_records, open_record, survey
from harness.records.writing import RecordWriter
from tests.support.agents import FINISH, START, message, say
from tests.support.processes import python_program, wait_until

TALK = (START, say(message("Hello.", tokens_in=7, tokens_out=3)), "echo trouble >&2", FINISH)
RECORDED_RUN = """
    import sys
    from harness import RunSpec, run
    spec = RunSpec("claude-code", "Go.", sys.argv[1], executable=sys.argv[2], record=sys.argv[3], timeout_seconds=60)
"""


@pytest.fixture
def records(tmp_path):
    return tmp_path / "records"


def test_a_record_reads_back_as_the_result_and_events_of_its_run(stub, records):
    events = []
    result = run(stub.spec(*TALK, record=records, on_event=events.append))
    record = open_record(result.run_id[:6], records)
    assert (record.state, record.kind, record.index["prompt"]) == ("finished", "run", "Go.")
    assert record.result() == replace(result, raw=None)
    assert list(record.events()) == events


def test_an_event_that_was_appended_to_a_torn_one_is_read(stub, records):
    record = open_record(run(stub.spec(*TALK, record=records)).run_id, records)
    events, path = list(record.events()), record.folder / "events.jsonl"
    first, second, *rest = path.read_bytes().splitlines(keepends=True)
    for torn in (*(second[:size] for size in range(len(second))), b"\0" * 4096, second[:50] * 2):
        path.write_bytes(b"".join([first, torn, second, *rest]))
        assert list(record.events()) == events

    path.write_bytes(b"".join([first, second[:50], b"\n", *rest]))
    with pytest.raises(HarnessError, match="line 2: is damaged"):
        list(record.events())


def test_the_streams_are_kept_whole(stub, records):
    result = run(stub.spec(*TALK, record=records, max_output_bytes=3))
    assert (records / result.run_id / "stdout.log").stat().st_size == result.stdout_bytes > 3
    assert (records / result.run_id / "stderr.log").read_text() == "trouble\n"


def test_true_means_the_default_place(stub, tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_DATA_DIR", str(tmp_path / "data"))
    run(stub.spec(FINISH, record=False))
    result = run(stub.spec(FINISH, record=True))
    assert [record.folder for record in list_records()] == [tmp_path / "data" / "runs" / result.run_id]


def test_a_record_is_private_and_has_no_environment_value(stub, records):
    result = run(stub.spec(*TALK, record=records, env={"API_KEY": "s3cret-value"}))
    folder = records / result.run_id
    assert {stat.S_IMODE(path.stat().st_mode) for path in (records, folder)} == {0o700}
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    assert not any(b"s3cret" in path.read_bytes() for path in folder.iterdir())
    assert open_record(result.run_id, records).index["env_names"] == ["API_KEY"]


def test_a_stream_is_recorded(stub, records):
    async def main():
        async with stream(stub.spec(*TALK, record=records)) as events:
            return [event async for event in events]

    assert anyio.run(main) == list(list_records(records)[0].events())


def test_events_are_recorded_after_a_callback_has_failed(stub, records):
    result = run(stub.spec(*TALK, record=records, on_event=lambda event: 1 / 0))
    assert list(open_record(result.run_id, records).events())[-1].failure.kind == "callback"


def test_a_killed_caller_leaves_an_interrupted_record(stub, workdir, records):
    agent = stub.executable(START, say(message("So far.")), "exec sleep 60")
    with python_program(RECORDED_RUN + "    run(spec)", workdir, agent, records):
        [record] = wait_until(lambda: list_records(records))
        events = record.events(follow=True)
        assert (next(events).kind, next(events).text, record.state) == ("started", "So far.", "running")
    assert list(events) == []
    [record] = list_records(records)
    assert (record.state, record.result()) == ("interrupted", None)


def test_a_full_disk_does_not_lose_the_result(stub, workdir, records):
    agent = stub.executable(*[say(message("x" * 900))] * 20, FINISH)
    source = """
    import json, resource
    run(RunSpec("claude-code", "Go.", sys.argv[1], executable="true"))
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
    print(json.dumps(run(spec).to_dict()))
    """
    with python_program(RECORDED_RUN + source, workdir, agent, records, stdout=subprocess.PIPE) as program:
        result = json.load(program.stdout)
    assert (result["ok"], result["text"], result["cost_usd"]) == (True, "Done.", 0.25)
    assert len(result["warnings"]) == 3 and all("the record is incomplete" in text for text in result["warnings"])
    [record] = list_records(records)
    assert (record.index["outcome"]["cost_usd"], next(record.events()).kind) == (0.25, "text")


@pytest.mark.parametrize("place", ["", "/dev/null/records"])
def test_a_place_that_cannot_be_used_is_refused_before_launch(stub, workdir, place):
    with pytest.raises(HarnessError, match=r"^record: "):
        run(stub.spec("touch launched", record=place))
    assert os.listdir(workdir) == []


def test_the_cli_is_asked_for_its_version_once_until_it_changes(stub, tmp_path, records):
    def install(version):
        script = f'[ "$1" = --version ] && echo >> {tmp_path}/asked && echo {version} && exit'
        return stub.executable(script, FINISH).rename(tmp_path / "claude")

    def recorded_version():
        result = run(stub.spec(executable=tmp_path / "claude", record=records))
        return open_record(result.run_id, records).index["cli_version"]

    install("1.2.3")
    assert [recorded_version(), recorded_version()] == ["1.2.3", "1.2.3"]
    install("1.2.40")
    assert (recorded_version(), (tmp_path / "asked").read_text()) == ("1.2.40", "\n\n")


def test_a_run_without_a_record_imports_nothing_for_it(stub, workdir):
    source = "import sys, harness; harness.run(harness.RunSpec('claude-code', 'Go.', '.', executable='true'))\n"
    source += "print([name for name in sys.modules if 'record' in name])"
    assert subprocess.check_output([sys.executable, "-c", source], cwd=workdir, timeout=60) == b"[]\n"


def test_other_work_writes_a_record_without_a_run(records):
    with RecordWriter(records, "flow-1", kind="workflow", about={"prompt": "release"}) as writer:
        writer.finish({"ok": True, "cost_usd": 1.5})
    record = open_record("flow", records)
    assert (record.kind, record.state, record.result()) == ("workflow", "finished", None)
    assert record.index["outcome"]["cost_usd"] == 1.5


def test_an_id_must_pick_out_one_record(records):
    for run_id in ("ab", "abc", "abd"):
        RecordWriter(records, run_id, kind="run", about={}).close()
    assert open_record("ab", records).run_id == "ab"
    for run_id, problem in {"a": "3 records start with", "x": "no record", "": "no record", "../": "no record"}.items():
        with pytest.raises(HarnessError, match=problem):
            open_record(run_id, records)


@pytest.mark.parametrize(
    ("index", "problem"), [('{"version": 2}', "format version 2"), ("", "damaged"), ('{"version": 1}', "damaged")]
)
def test_a_record_that_cannot_be_read_is_named_and_hides_no_other(records, index, problem):
    for run_id in ("good", "bad"):
        RecordWriter(records, run_id, kind="run", about={}).close()
    (records / "bad" / "record.json").write_text(index)
    [good], [said] = survey(records)
    assert good.run_id == "good" and problem in said and "bad/record.json" in said


def test_a_record_of_format_1_still_opens():
    [record] = list_records(Path(__file__).with_name("format-1"))
    result = record.result()
    assert (record.state, result.text, result.tokens_in, result.cost_usd) == ("finished", "Done.", 100, 0.25)
    assert [event.kind for event in record.events()] == ["started", "text", "usage", "usage", "finished"]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("way", ["run_async", "stream"])
def test_a_cancelled_task_leaves_a_cancelled_result_with_its_spend(stub, records, way, backend):
    async def read(spec):
        async with stream(spec) as events:
            await events.result()

    async def main():
        with anyio.CancelScope() as task:
            spending = START, say(message("Working.", tokens_in=1000, tokens_out=10)), "exec sleep 60"
            spec = stub.spec(*spending, record=records, on_event=lambda event: event.spend and task.cancel())
            await {"run_async": run_async, "stream": read}[way](spec)
        assert task.cancelled_caught

    anyio.run(main, backend=backend)

    [record] = list_records(records)
    kept = record.result()
    assert (record.state, kept.failure.kind) == ("finished", "cancelled")
    assert (kept.tokens_in, kept.usage.partial) == (1000, True)
    assert kept.cost_usd > 0 and list(record.events())[-1].kind == "finished"
