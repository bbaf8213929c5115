import json
import os
import subprocess

import pytest

from harness import HarnessError, build_command
from harness.hosts.preparing import command_from_data
from harness.process.live_runs import live_runs, release_hold
from tests.support.cli import harness
from tests.support.processes import wait_until

LEASED = {"instructions": "Be brief.", "instructions_via": "file"}


@pytest.fixture
def host():
    with subprocess.Popen(["sleep", "100"]) as process:
        yield process
        process.kill()


def prepare(workdir, *flags, **fields):
    spec = {"harness": "claude-code", "prompt": "Go.", "workdir": str(workdir), **LEASED, **fields}
    return harness("prepare", "--spec", "-", *flags, input=json.dumps(spec))


def test_the_lease_outlives_prepare_until_cleanup(stub, workdir):
    (workdir / "CLAUDE.md").write_text("Mine.")

    token, line = prepare(workdir, executable=str(stub.executable("cat CLAUDE.md"))).stdout.splitlines()

    assert "Be brief." in subprocess.check_output(line, shell=True, text=True, timeout=60)
    assert prepare(workdir, "--json").json["error"]["code"] == "instruction-conflict"
    assert live_runs() == {}
    assert harness("cleanup", token, "--json").json == {"ok": True}
    assert (workdir / "CLAUDE.md").read_text() == "Mine."
    assert release_hold(token) == []


def test_the_lease_ends_with_its_host(workdir, host):
    prepare(workdir, "--host-pid", host.pid)
    assert os.listdir(workdir) == ["CLAUDE.md"]

    host.kill()
    host.wait()

    wait_until(lambda: not os.listdir(workdir))


def test_cleanup_reports_a_conflict_once(workdir, host):
    (workdir / "CLAUDE.md").write_text("Mine.")
    token = prepare(workdir, "--json", "--host-pid", host.pid).json["token"]
    (workdir / "CLAUDE.md").write_text("Rewritten.")

    assert harness("cleanup", token, "--json").json["error"]["code"] == "instruction-conflict"
    assert release_hold(token) == []
    assert (workdir / "CLAUDE.md").read_text() == "Rewritten."


def test_a_command_is_prepared_from_its_json(stub, host):
    command = build_command(stub.spec(instructions="x" * 200_000))

    done = harness("prepare", "--command", "-", "--json", "--host-pid", host.pid, input=json.dumps(command.to_dict()))

    assert command.files[0].path.read_text() == "x" * 200_000
    assert release_hold(done.json["token"]) == []
    assert not command.scratch.exists()


def test_a_dead_host_is_refused(workdir, host):
    host.kill()
    host.wait()

    assert prepare(workdir, "--json", "--host-pid", host.pid).refusal == f"--host-pid: there is no process {host.pid}"
    assert os.listdir(workdir) == []


@pytest.mark.parametrize("token", ["", "../locks/x", "0" * 15])
def test_a_malformed_token_is_refused(token):
    with pytest.raises(HarnessError, match="TOKEN"):
        release_hold(token)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"args": "x"}, "command.args"),
        ({"argv": []}, "unknown key 'argv'"),
        ({"cwd": "relative"}, "not an absolute path"),
        ({"scratch": "/somewhere/precious"}, "must begin with"),
        ({"files": [{"path": "/elsewhere", "content": ""}]}, "outside the command's scratch"),
        ({"files": [{"path": "/elsewhere", "content": "", "projected": True}]}, "outside the command's cwd"),
    ],
)
def test_a_damaged_command_is_refused(stub, change, complaint):
    with pytest.raises(HarnessError, match=complaint):
        command_from_data(build_command(stub.spec()).to_dict() | change)
