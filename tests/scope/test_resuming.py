"""A resume in another workdir. The stores here are written for the tests; tests/real has the CLIs' own."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from harness import (
    BlockingSession,
    HarnessError,
    RunSpec,
    SessionReference,
    SessionSpec,
    build_command,
    open_terminal,
    run,
)

ID = "0f8fad5b-d9cb-469f-a165-70867728950e"
FILES = {
    "omp": (f".omp/agent/sessions/-a/2026-01-01_{ID}.jsonl", '{"type":"title"}\n{"type":"session","cwd":%s}\n'),
    "kimi-code": (f".kimi-code/sessions/a/session_{ID}/state.json", '{"cwd":%s}'),
    "mistral-vibe": (f".vibe/logs/session/unified/{ID}/meta.json", '{"environment":{"working_directory":%s}}'),
}


def store(home, harness, folder):
    """Returns the id of a session in `folder`."""
    name, content = FILES.get(harness, (f".local/share/{harness}/{harness}.db", None))
    (file := home / name).parent.mkdir(parents=True)
    if content:
        file.write_text(content % json.dumps(str(folder)))
    else:
        with closing(sqlite3.connect(file)) as database, database:
            database.execute("CREATE TABLE session AS SELECT ? AS id, ? AS directory", (ID, str(folder)))
    return f"session_{ID}" if harness == "kimi-code" else ID


def in_a_session(spec):
    reference = SessionReference(harness=spec.harness, session_id=spec.resume, workdir=spec.workdir)
    fields = {name: getattr(spec, name) for name in ("env", "inherit_env", "executable")}
    BlockingSession(SessionSpec(spec.harness, "acp", spec.workdir, resume=reference, **fields)).close()


@pytest.mark.parametrize("harness", [*FILES, "opencode", "kilo"])
def test_a_cli_that_would_go_back_is_never_started_elsewhere(harness, stub, workdir, tmp_path):
    (first := tmp_path / "first").mkdir()
    (link := tmp_path / "link").symlink_to(first)
    fields = {"resume": store(tmp_path, harness, first), "env": {"HOME": str(tmp_path)}, "inherit_env": False}
    spec = stub.spec(f": > {tmp_path}/ran", harness=harness, **fields)

    for start in (run, build_command, lambda spec: open_terminal(replace(spec, prompt="")), in_a_session):
        with pytest.raises(HarnessError, match=f"resume: is a session in {first}, .* in {workdir}"):
            start(spec)

    assert not (tmp_path / "ran").exists()
    run(replace(spec, workdir=link))
    assert (tmp_path / "ran").exists()


def test_a_store_that_cannot_be_read_is_left_to_the_cli(tmp_path, workdir):
    store(tmp_path, "opencode", tmp_path)
    (tmp_path / ".local/share/opencode/opencode.db").write_text("Not a database.")
    spec = RunSpec("opencode", "Go.", workdir, resume=ID, env={"HOME": str(tmp_path)}, inherit_env=False)
    assert ID in build_command(spec).args


@pytest.mark.parametrize(("harness", "flag"), [("codex", "--cd"), ("copilot", "-C")])
def test_a_cli_that_can_be_told_its_folder_is_told_once(harness, flag):
    spec = RunSpec(harness, "Go.", "/work", resume=ID)
    assert f" {flag} /work " in " ".join(build_command(spec).args)
    assert "/work" not in build_command(replace(spec, extra_args=["-C", "/mine"])).args
