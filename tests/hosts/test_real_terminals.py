"""Real interactive CLIs against the scripted model, on a pseudo-terminal and in tmux."""

import json
import os
from contextlib import contextmanager
from dataclasses import replace

import psutil
import pytest

from harness import RunSpec, get_adapter, list_adapters
from harness.hosts.terminal import TerminalError, open_terminal
from harness.rehearsal import Say, Shell, Stall, rehearse
from tests.hosts.panes import SHELL, harness_line, pane_running
from tests.support.processes import is_alive, wait_until

pytestmark = pytest.mark.real

LEASED = {"instructions": "Be brief.", "instructions_via": "file"}
MESSAGE = "A first line\nand a second line, with ünïcode"


@contextmanager
def rehearsed_terminal(name, workdir, script, **fields):
    with (
        rehearse(RunSpec(name, "Go.", workdir, timeout_seconds=110, **fields), script) as rehearsal,
        open_terminal(replace(rehearsal.spec, prompt="")) as terminal,
    ):
        yield rehearsal.model, terminal


def dialog_on(terminal):
    with pytest.raises(TerminalError) as obstacle:
        terminal.wait_ready(90)
    assert obstacle.value.reason == "dialog", obstacle.value
    return obstacle.value.screen


@pytest.mark.parametrize("name", [name for name in list_adapters() if get_adapter(name).screens])
def test_a_turn_is_sent_awaited_and_counted(name, workdir, tmp_path):
    fields = {"trust_workdir": True, "record": tmp_path / "records", **LEASED}
    with rehearsed_terminal(name, workdir, [Stall(1.5), Say("Pong.")], **fields) as (model, terminal):
        if name == "claude-code":  # It has no flag for trust.
            assert "Trust this folder?" in dialog_on(terminal)
            terminal.press("\x1b[B")
            wait_until(lambda: "❯ Yes" in terminal.screen())  # noqa: RUF001
            terminal.press("\r")
        terminal.send(MESSAGE, 90)
        terminal.wait_ready(90)

        assert "Pong." in terminal.screen()
        assert any(MESSAGE in request.text and "Be brief." in request.text for request in model.requests)
        result = terminal.close()

    turn = [entry.spend for entry in model.ledger if not entry.side_call]
    logged = [(spend.tokens_in, spend.tokens_out) for spend in (*turn, model.total)]
    assert (result.tokens_in, result.tokens_out) in (logged if get_adapter(name).session_log else [(None, None)])
    assert (len(turn), result.ok, os.listdir(workdir)) == (1, True, [])


def test_an_approval_is_reported_and_not_answered(workdir):
    with rehearsed_terminal("gemini", workdir, [Shell("touch made")], trust_workdir=True) as (_, terminal):
        terminal.send("Go.", 90)

        assert "Allow once" in dialog_on(terminal)
        with pytest.raises(TerminalError, match="asking a question"):
            terminal.send("1")
        assert os.listdir(workdir) == []


def exec_line(name, workdir, tmp_path, *steps):
    (script := tmp_path / "script.json").write_text(json.dumps(steps))
    (rules := tmp_path / "rules.md").write_text("Be brief.")
    flags = ["-i", rules, "--instructions-via", "file", "--permission-policy", "bypass", "-t", 110]
    return harness_line("exec", "Go.", "-h", name, "-d", workdir, *flags, "--rehearse", "--script", script)


@pytest.mark.parametrize(("name", "ending"), [("codex", "kill-pane"), ("pi", "kill-server"), ("pi", "SIGKILL")])
def test_an_agent_in_a_killed_pane_leaves_nothing(name, ending, workdir, tmp_path, census):
    (workdir / "AGENTS.md").write_text("Mine.")
    stubborn = census.shell("exec sleep 60", before="trap '' HUP TERM")
    line = exec_line(name, workdir, tmp_path, {"shell": f"env -i setsid {stubborn} & {census.sleeper}"})
    with pane_running(f"exec {line} --grace 0.5") as pane:
        wait_until(lambda: len(census.pids()) == 2, seconds=90)
        leader = psutil.Process(int(pane.tmux("display-message", "-p", "#{pane_pid}")))
        everyone = [leader, *leader.children(recursive=True)]
        assert "Be brief." in (workdir / "AGENTS.md").read_text()
        assert set(census.pids()) < {process.pid for process in everyone}

        leader.kill() if ending == "SIGKILL" else pane.tmux(ending)

        wait_until(lambda: not any(map(is_alive, everyone)))
    assert [(path.name, path.read_text()) for path in workdir.iterdir()] == [("AGENTS.md", "Mine.")]


def test_suspending_resuming_and_leaving_with_a_record(workdir, tmp_path):
    line = exec_line("pi", workdir, tmp_path, {"say": "Pong."})
    with pane_running(SHELL) as pane:
        pane.enter(f"{line} --record-dir {tmp_path}/records")
        pane.wait_for("Pong.")
        pane.press("C-z")
        pane.wait_for("Stopped")
        pane.enter("clear; fg; echo status=$?.")
        pane.wait_for("Pong.")
        pane.press("C-d")
        pane.wait_for("status=0.")

    [result] = (tmp_path / "records").rglob("result.json")
    assert '"tokens_in": 1411' in json.dumps(json.loads(result.read_text()))
    assert os.listdir(workdir) == []
