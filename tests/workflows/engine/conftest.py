import pytest

from harness.workflows.engine.journal import RunJournal


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "runs" / "one.jsonl"
    RunJournal.create(path, kind="workflow", run_id="one", source="sha256:1", about={"input": "x"}).close()
    return path


@pytest.fixture
def reopen(path):
    return lambda: RunJournal.open(path, kind="workflow")
