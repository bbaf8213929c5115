import pytest

from harness import HarnessError
from harness.workflows.engine.history import read_history
from harness.workflows.engine.journal import RunJournal
from harness.workflows.engine.source import digest_of_source


def finish(journal, key, request="do it", result="done"):
    journal.request(key, "agent_task", request)
    journal.begin(key)
    journal.finish(key, result)


def test_operations_are_found_by_key_in_any_order(reopen):
    with reopen() as journal:
        finish(journal, "a", {"x": 1, "y": (2,)}, (1, 2))
        finish(journal, "b")
        assert journal.history.operations["a"].result == [1, 2]
    with reopen() as journal:
        assert journal.request("b", "agent_task", "do it").result == "done"
        assert journal.request("a", "agent_task", {"y": [2], "x": 1}).result == [1, 2]
        journal.check_all_replayed()


@pytest.mark.parametrize(
    ("kind", "asked"), [("agent_task", {"n": 2}), ("agent_task", {"n": True}), ("ask_user", {"n": 1})]
)
def test_a_changed_request_diverges_and_changes_nothing(path, reopen, kind, asked):
    with reopen() as journal:
        finish(journal, "a", {"n": 1})
    before = path.read_bytes()
    with reopen() as journal, pytest.raises(HarnessError, match=r'it was `agent_task {"n": 1}`') as caught:
        journal.request("a", kind, asked)
    assert (caught.value.code, path.read_bytes()) == ("diverged", before)


def test_a_dropped_operation_diverges(reopen):
    with reopen() as journal:
        finish(journal, "a")
    with reopen() as journal, pytest.raises(HarnessError, match="'a', which the program no longer asks for"):
        journal.check_all_replayed()


def test_a_step_that_failed_may_be_mended(reopen):
    with reopen() as journal:
        journal.request("a", "agent_task", "wrong")
        journal.begin("a")
        journal.fail("a", "no good")
    with reopen() as journal:
        assert journal.request("a", "agent_task", "right").request == "right"


def test_a_result_is_never_replaced(reopen):
    with reopen() as journal, pytest.raises(HarnessError, match="duplicate-response"):
        finish(journal, "a")
        journal.finish("a", "again")


def test_a_failed_requirement_never_becomes_completed(reopen):
    with reopen() as journal:
        journal.require("tests pass", passed=False)
    with reopen() as journal:
        journal.require("tests pass", passed=True)
        outcome = journal.end("completed", result="shipped")
        assert (outcome.status, outcome.result) == ("blocked", None)
        with pytest.raises(HarnessError, match="run-closed"):
            journal.end("completed")


def test_changed_source_is_refused_until_accepted(reopen):
    with reopen() as journal:
        with pytest.raises(HarnessError, match="digest-mismatch"):
            journal.bind("sha256:2")
        journal.bind("sha256:2", accept_new=True)
    with reopen() as journal:
        journal.bind("sha256:2")
        assert journal.history.source == "sha256:2"


def test_one_writer_at_a_time_and_any_reader(path, reopen):
    with reopen():
        with pytest.raises(HarnessError, match="run-busy"):
            reopen()
        assert read_history(path, kind="workflow").about == {"input": "x"}


def test_a_crash_at_any_byte_leaves_a_run_that_can_go_on(path, reopen):
    start = path.stat().st_size
    with reopen() as journal:
        finish(journal, "a")
    whole = path.read_bytes()
    for size in range(start, len(whole), 7):
        path.write_bytes(whole[:size])
        with reopen() as journal:
            finish(journal, "a", result=size)
        assert read_history(path, kind="workflow").operations["a"].result == size


@pytest.mark.parametrize("value", [float("nan"), {1, 2}, b"bytes"])
def test_only_json_is_kept(reopen, value):
    with reopen() as journal, pytest.raises(HarnessError, match="holds only JSON"):
        journal.request("a", "agent_task", value)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"version":1', '"version":2', "has format version 2"),
        ('"kind":"workflow"', '"kind":"skill"', "journal of a skill"),
        ('"type":"began"', '"type":"begun"', "entry 3: is damaged"),
        ('"type":"began"', "???", "line 3: is damaged"),
    ],
)
def test_a_journal_that_cannot_be_trusted_is_refused(path, reopen, old, new, problem):
    with reopen() as journal:
        finish(journal, "a")
    path.write_text(path.read_text().replace(old, new))
    for _ in range(2):  # The first refusal must not keep the lock.
        with pytest.raises(HarnessError, match=problem):
            reopen()


def test_opening_a_missing_journal_makes_no_file(tmp_path):
    with pytest.raises(HarnessError, match="no such journal"):
        RunJournal.open(tmp_path / "none.jsonl", kind="workflow")
    assert not list(tmp_path.iterdir())


def test_the_digest_follows_source_files_alone(workdir):
    def after_writing(name, content):
        (workdir / name).parent.mkdir(exist_ok=True)
        (workdir / name).write_bytes(content)
        return digest_of_source(workdir, lambda file: file.suffix == ".py")

    first = after_writing("main.py", b"a\n")
    for name in ("out.txt", ".venv/x.py", "fixtures/x.py", "node_modules/x.py", "main.py"):
        assert after_writing(name, b"a\r\n") == first
    assert len({first, after_writing("main.py", b"b\n"), after_writing("lib/empty.py", b"")}) == 3
