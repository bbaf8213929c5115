"""Real interactive CLIs against the scripted model, on a pseudo-terminal and in tmux."""

import json
import os
import re
from contextlib import contextmanager
from dataclasses import replace

import psutil
import pytest

from harness import HarnessError, RunSpec, get_adapter, list_adapters
from harness.hosts.terminal import TerminalError, open_terminal
from harness.rehearsal import Say, Shell, Stall, rehearse
from tests.hosts.panes import SHELL, harness_line, pane_running
from tests.support.cli import harness
from tests.support.processes import is_alive, wait_until

pytestmark = pytest.mark.real

LEASED = {"instructions": "Be brief.", "instructions_via": "file"}
MESSAGE = "A first line\nand a second line, with ünïcode and a last $word\\"
WITH_SCREENS = [name for name in list_adapters() if get_adapter(name).screens]


@contextmanager
def rehearsed_terminal(name, workdir, script, **fields):
    with (
        rehearse(RunSpec(name, "Go.", workdir, timeout_seconds=280, **fields), script) as rehearsal,
        open_terminal(replace(rehearsal.spec, prompt="")) as terminal,
    ):
        yield rehearsal.model, terminal


def dialog_on(terminal):
    with pytest.raises(TerminalError) as obstacle:
        terminal.wait_ready(90)
    assert obstacle.value.reason == "dialog", obstacle.value
    return obstacle.value.screen


def trust(name, terminal):
    if name == "claude-code":  # It has no flag for it.
        assert "Trust this folder?" in dialog_on(terminal)
        terminal.press("\x1b[B")
        wait_until(lambda: "❯ Yes" in terminal.screen())  # noqa: RUF001
        terminal.press("\r")


@pytest.mark.parametrize("name", WITH_SCREENS)
def test_a_turn_is_sent_awaited_and_counted(name, workdir, tmp_path):
    fields = {"trust_workdir": True, "record": tmp_path / "records", **LEASED}
    with rehearsed_terminal(name, workdir, [Stall(1.5), Say("Pong.")], **fields) as (model, terminal):
        trust(name, terminal)
        terminal.send(MESSAGE, 90)
        terminal.wait_ready(90)

        assert "Pong." in terminal.screen()
        assert any(MESSAGE in request.text and "Be brief." in request.text for request in model.requests)
        result = terminal.close()

    turn = [entry.spend for entry in model.ledger if not entry.side_call]
    logged = [(spend.tokens_in, spend.tokens_out) for spend in (*turn, model.total)]
    assert (result.tokens_in, result.tokens_out) in (logged if get_adapter(name).session_log else [(None, None)])
    assert (len(turn), result.ok, os.listdir(workdir)) == (1, True, [])


@pytest.mark.exhaustive
@pytest.mark.timeout(300)
@pytest.mark.parametrize("name", WITH_SCREENS)
def test_text_arrives_as_it_is_however_it_ends(name, workdir):
    (workdir / "notes.md").write_text("Something for a mention to be completed to.")
    texts = ["Add up $total", "A path C:\\", "? or /he", "row\n" * 60 + "tall", "long line\n" * 3000 + "end\\"]
    mention = "Ask @notes"
    with rehearsed_terminal(name, workdir, [Stall(1), Say("Pong.")], trust_workdir=True) as (model, terminal):
        trust(name, terminal)
        if name == "opencode":
            with pytest.raises(HarnessError, match="ends in '@notes'"):
                terminal.send(mention)
        elif name != "gemini":  # It puts the name of a file that it finds in the mention's place.
            texts.append(mention)
        for text in texts:
            terminal.send(text, 90)
            terminal.wait_ready(90)
            model.extend([Stall(1), Say("Pong.")])

            # opencode puts a space after a paste that it shows as a label.
            ending = " ?$" if name == "opencode" and "\n" in text else "$"
            assert re.search(f"(?m){re.escape(text)}{ending}", [each for each in model.requests if each.tools][-1].text)


def test_claude_codes_late_dialog_is_not_answered(workdir):
    with rehearse(RunSpec("claude-code", "Go.", workdir, timeout_seconds=110), [Stall(1.5), Say("Pong.")]) as rehearsal:
        (settings := rehearsal.home / ".claude/settings.json").parent.mkdir()
        settings.write_text(chosen := json.dumps({"permissions": {"defaultMode": "acceptEdits"}}))
        trusted = {"projects": {str(workdir): {"hasTrustDialogAccepted": True}}}
        (state := rehearsal.home / ".claude.json").write_text(json.dumps(json.loads(state.read_text()) | trusted))
        with open_terminal(replace(rehearsal.spec, prompt="")) as terminal:
            wait_until(lambda: "Make auto mode" in terminal.screen(), seconds=90)
            terminal.press("\x1b[200~Go.\x1b[201~")  # As if it had opened during a paste, which changes its last line.
            wait_until(lambda: "Not answered yet" in terminal.screen())
            with pytest.raises(TerminalError) as obstacle:
                terminal.send("Go.", 10)

        assert (obstacle.value.reason, "Make auto mode your default" in obstacle.value.screen) == ("dialog", True)
        assert (settings.read_text(), rehearsal.model.requests) == (chosen, [])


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


def test_a_killed_agent_leaves_the_pane_as_it_found_it(workdir, tmp_path):
    modes = "#{alternate_on} #{mouse_any_flag} #{cursor_flag}"
    with pane_running(SHELL) as pane:
        pane.enter(f"clear; echo before; {exec_line('codex', workdir, tmp_path, {'say': 'Pong.'})}; echo status=$?.")
        pane.wait_for("Pong.")
        assert pane.tmux("display-message", "-p", modes).startswith("1 1")

        [run] = [run for run in harness("ps", "--json").json["runs"] if run["harness"] == "codex"]
        harness("kill", run["id"])
        pane.wait_for("status=1.")

        assert pane.tmux("display-message", "-p", modes) == "0 0 1\n"
        assert re.match(r"before\n.*cancelled by `harness kill`\nstatus", pane.screen())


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
