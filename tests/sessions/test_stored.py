"""What a caller stores: references and policies."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from harness import HarnessError, RequestPolicy, SessionReference, allow_tools, open_session
from tests.support.agents import FINISH

REFERENCE = SessionReference(
    harness="codex",
    session_id="01a2af51-ebf3-7281-ae4d-802cee0bd9a2",
    workdir=Path("/srv/repo"),
    session_file=Path("/srv/codex/rollout.jsonl"),
)


def sample(name):
    return json.loads((Path(__file__).parent / "format-1" / f"{name}.json").read_text())


@pytest.mark.parametrize(("name", "value"), [("reference", REFERENCE), ("policy", allow_tools("read", "search"))])
def test_the_first_format_is_read_and_written(name, value):
    assert type(value).from_dict(sample(name)) == value
    assert value.to_dict() == sample(name)


@pytest.mark.parametrize(
    ("cls", "data", "words"),
    [
        (SessionReference, sample("reference") | {"version": 2}, "format version 2"),
        (SessionReference, sample("reference") | {"id": "s"}, "unknown key 'id'"),
        (SessionReference, sample("reference") | {"workdir": None}, "reference.workdir: expected"),
        (SessionReference, {"harness": "codex", "workdir": "."}, "'session_id' is missing"),
        (SessionReference, json.dumps(sample("reference")), "expected a mapping"),
        (RequestPolicy, {"version": 2, "deny": ["shell"]}, "format version 2"),
        (RequestPolicy, {"allow": "read"}, "expected a list"),
    ],
)
def test_other_data_is_refused(cls, data, words):
    with pytest.raises(HarnessError, match=words):
        cls.from_dict(data)


@pytest.mark.anyio
async def test_a_stored_reference_resumes_in_a_workdir_below_the_home(scripted, workdir, monkeypatch):
    monkeypatch.setenv("HOME", str(workdir.parent))
    spec = replace(scripted(FINISH), workdir=f"~/{workdir.name}")
    async with await open_session(spec) as session:
        stored = SessionReference.from_dict(json.loads(json.dumps(session.reference.to_dict())))
    async with await open_session(replace(spec, resume=stored)) as resumed:
        assert resumed.reference == stored == session.reference
