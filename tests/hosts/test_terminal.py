import os
import shlex
import sys
from pathlib import Path

import pytest

from harness import HarnessError
from harness.adapters._screens import Screens
from harness.adapters.claude_code import ClaudeCode
from harness.hosts import terminal as module
from harness.hosts.screen import Screen
from harness.hosts.terminal import TerminalError, open_terminal
from tests.support.agents import message, say
from tests.support.processes import python_program, wait_until

COMPOSER = shlex.join([sys.executable, str(Path(__file__).with_name("composer.py"))])
LEASED = {"instructions": "Be brief.", "instructions_via": "file"}
DIALOG = "echo 'Trust this folder?'; echo 'enter to confirm'"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(module, "_STEADY_SECONDS", 0.1)
    monkeypatch.setattr(module, "_ENTER_AGAIN_SECONDS", 0.3)


def test_text_is_pasted_as_text_and_a_swallowed_enter_is_repeated(stub):
    with open_terminal(stub.spec(f"exec {COMPOSER} 'The words enter to confirm are no dialog here.'")) as terminal:
        terminal.send("one\r\ntwo")
        terminal.send("ünï /quit now")
        terminal.wait_ready()

        assert terminal.screen().splitlines()[1:3] == [r"'one\ntwo'", r"'\xfcn\xef /quit now'"]
        assert terminal.close().ok


@pytest.mark.parametrize(
    "text", ["", " \n", "a\x1b[201~b", "a\rb", "a\x03", "!ls", " /quit", "exit\n", "x" * (1 << 20 | 1)], ids=range(9)
)
def test_text_that_would_act_as_keys_is_refused(stub, text):
    with open_terminal(stub.spec("exec sleep 60")) as terminal, pytest.raises(HarnessError, match="text"):
        terminal.send(text)


def test_a_dialog_is_reported_and_answered_only_by_press(stub):
    with open_terminal(
        stub.spec(DIALOG, "read -r answer", "printf '\\033[2J\\033[Hgot %s' $answer; exit 4")
    ) as terminal:
        with pytest.raises(TerminalError) as dialog:
            terminal.send("y")
        terminal.press("no\r")
        wait_until(lambda: terminal.screen() == "got no")
        with pytest.raises(TerminalError) as exited:
            terminal.wait_ready()

        assert (dialog.value.reason, dialog.value.screen) == ("dialog", "Trust this folder?\nenter to confirm")
        assert (exited.value.reason, terminal.close().exit_code) == ("exited", 4)


def test_enter_is_not_pressed_on_an_unknown_dialog_and_the_text_can_be_sent_afterwards(stub):
    with open_terminal(stub.spec(f"exec {COMPOSER} --ask")) as terminal:
        terminal.wait_ready()
        with pytest.raises(TerminalError) as obstacle:
            terminal.send("hello", 1)
        terminal.press("n")
        terminal.send("hello")
        terminal.wait_ready()

        assert (obstacle.value.reason, terminal.screen().splitlines()[1]) == ("timeout", "'hello'")


@pytest.mark.parametrize(("text", "keys"), [("a $b", "a $b|| "), ("a\\", "a\\|| "), ("@a b", "@a b")])
def test_a_last_word_that_enter_would_complete_is_ended_with_a_space(stub, text, keys):
    with open_terminal(stub.spec(f"exec {COMPOSER}")) as terminal:
        terminal.send(text)
        terminal.wait_ready()

        assert terminal.screen().splitlines()[0] == ascii(keys.replace("||", "\x1b[201~\x1b[200~"))


def test_the_agent_has_a_controlling_terminal_of_the_size_asked_for(stub):
    with open_terminal(stub.spec("stty size </dev/tty; exec sleep 60"), columns=77, rows=33) as terminal:
        wait_until(lambda: terminal.screen() == "33 77")
        with pytest.raises(TerminalError, match="took too long"):
            terminal.wait_ready(0.1)
        terminal.press("\x03")
        with pytest.raises(TerminalError, match="has exited"):
            terminal.wait_ready()

        assert terminal.close().signal == "SIGINT"


def test_an_agent_that_has_stopped_reading_blocks_nobody(stub):
    with open_terminal(stub.spec("stty raw -echo; echo deaf; exec sleep 60")) as terminal:
        wait_until(lambda: terminal.screen() == "deaf")
        terminal.press("x" * (1 << 20))

        assert terminal.close().failure.kind == "cancelled"


def test_closing_ends_the_tree_and_the_lease(stub, census, workdir):
    spec = stub.spec(f"(trap '' HUP; {census.sleeper} &)", f"exec {census.sleeper}", **LEASED)
    with open_terminal(spec) as terminal:
        census.wait_for(2)
        with pytest.raises(HarnessError, match="holds the instructions"):
            open_terminal(spec)

    assert (census.survivors(), os.listdir(workdir), terminal.close().failure.kind) == ([], [], "cancelled")


def test_the_callers_death_does_too(stub, census, workdir):
    source = """
        import sys, time
        from harness import RunSpec
        from harness.hosts.terminal import open_terminal
        leased = {"instructions": "x", "instructions_via": "file"}
        open_terminal(RunSpec("claude-code", "", sys.argv[1], executable=sys.argv[2], **leased))
        time.sleep(60)
    """
    with python_program(source, workdir, stub.executable("trap '' HUP", f"exec {census.sleeper}")):
        census.wait_for(1)

    wait_until(lambda: not census.survivors() and not os.listdir(workdir))


def test_what_cannot_start_or_be_honoured_raises(stub):
    for fields, code in [({"executable": "absent"}, "launch-failed"), ({"on_event": print}, "unsupported-capability")]:
        with pytest.raises(HarnessError) as refusal:
            open_terminal(stub.spec(**fields))
        assert refusal.value.code == code


@pytest.mark.parametrize("step", [1, 1000])
def test_the_screen_takes_modern_sequences_however_they_are_split(step):
    output = (
        "gone\r\nstays\x1b[S\x1b[3;1H\x1b[>1u\x1b[?u\x1b[>4;2m\x1b[4:3m\x1b[2 q\x1bP+q544e\x1b\\\x1b_Gi=1\x1b\\"
        "\x1b]0;title\x07●\ufe0e after\x1b[6n"
    )
    screen = Screen(20, 3, (replies := []).append)
    for start in range(0, len(output), step):
        screen.feed(output[start : start + step])

    assert (screen.text().replace("\ufe0e", ""), replies) == ("stays\n\n● after", ["\x1b[3;8R"])


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("main\x1b[?1049hother\x1b[?1049l!", "main!"),
        ("-\x1b[3b", "----"),
        ("a\x1b[sbc\x1b[ux", "axc"),
        ("kept\x1b[3J", "kept"),
        ("a\x1b[1;2;3Ab", "ab"),
    ],
)
def test_the_screen_shows_what_a_terminal_would(output, shown):
    (screen := Screen(20, 3, print)).feed(output)

    assert screen.text() == shown


@pytest.mark.parametrize("resume", [None, "earlier-session"])
def test_a_recorded_sessions_usage_is_its_own_part_of_its_own_log(stub, tmp_path, resume):
    def entry(year, tokens_in):
        return say(message("Hi.", id=str(tokens_in), tokens_in=tokens_in) | {"timestamp": f"{year}-01-01T00:00:00Z"})

    (logs := tmp_path / "config" / "projects" / "work").mkdir(parents=True)
    own, other = f"({entry(2001, 1)}; {entry(2999, 20)}) > {logs}/$2.jsonl", f"{entry(2999, 300)} > {logs}/other.jsonl"
    spec = stub.spec(own, other, resume=resume, config_home=tmp_path / "config", record=tmp_path / "records")
    with open_terminal(spec) as terminal, pytest.raises(TerminalError, match="has exited"):
        terminal.wait_ready()

    result = terminal.close()
    assert (result.ok, result.tokens_in, result.session_id) == (True, 20, resume or result.run_id)


def test_screens_that_do_not_describe_typed_text_can_still_be_sent_to(stub, monkeypatch):
    known = ClaudeCode.screens
    monkeypatch.setattr(ClaudeCode, "screens", Screens(dialog=known.dialog, busy=known.busy, ready=known.ready))
    with open_terminal(stub.spec(f"exec {COMPOSER}")) as terminal:
        terminal.send("hello", 30)
        terminal.wait_ready()

        assert terminal.screen().startswith("'hello'")
