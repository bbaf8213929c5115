import os
import pty
import subprocess

import pexpect
import pytest

from harness.builtin.approval import confirm
from harness.rehearsal import CallTool, HttpError, Say
from tests.support.cli import COMMAND, harness
from tests.support.processes import wait_until


def patch(new_text):
    return CallTool("propose_patch", {"path": "file", "old_text": "old", "new_text": new_text})


@pytest.fixture
def file(workdir):
    (file := workdir / "file").write_text("old\n")
    return file


@pytest.fixture
def chat(workdir, cleanup):
    def start(*flags):
        arguments = [*COMMAND[1:], "chat", "--workdir", str(workdir), *flags]
        child = pexpect.spawn(COMMAND[0], arguments, env=os.environ | {"TERM": "dumb"}, encoding="utf-8", timeout=60)
        cleanup.callback(child.close, force=True)
        child.expect_exact("> ")
        return child

    return start


def exit_status(child):
    child.expect(pexpect.EOF)
    assert "Traceback" not in child.before
    return child.wait()


def test_bytes_that_are_no_text_do_not_end_it(scripted, workdir):
    model = scripted(Say("Hello."))
    env = os.environ | {"PYTHONIOENCODING": "utf-8:strict"}

    subprocess.run([*COMMAND, "chat"], input=b"caf\xe9\n", cwd=workdir, env=env, check=True, timeout=60)

    assert "caf\ufffd" in model.requests[0].text
    assert "workdir: is empty" in harness("chat", "--workdir", "").stderr


def test_a_patch_is_shown_whole_and_needs_a_yes(chat, scripted, file):
    read = CallTool("read_file", {"path": "file"})
    model = scripted(read, patch("sly\x1b[2K\u202e"), Say("As you wish."), patch("new"), Say("It is done."))
    child = chat("--model", "openai/gpt-5.4-mini")

    child.sendline("Change it.")
    child.expect_exact("Patch file at line 1 (+1 -1)? [y/N] ")
    assert "● read_file file\r\n" in child.before
    assert child.before.endswith("- old\r\n+ sly\\x1b[2K\\u202e\r\n")
    child.sendeof()
    child.expect_exact("As you wish.\r\n\r\nFiles read: file")
    assert file.read_text() == "old\n"

    child.expect_exact("> ")
    child.sendline("Try again.")
    child.expect_exact("[y/N] ")
    child.sendline("yes")
    child.expect_exact("It is done.")
    child.expect_exact("> ")
    child.sendline("/exit")

    assert (exit_status(child), file.read_text()) == (0, "new\n")
    assert model.requests[-1].model == "gpt-5.4-mini"
    assert "Change it." in model.requests[-1].text


def test_ctrl_c_at_the_question_leaves_and_changes_nothing(chat, scripted, file):
    scripted(patch("new"))
    child = chat()

    child.sendline("Change it.")
    child.expect_exact("[y/N] ")
    child.sendintr()

    assert (exit_status(child), file.read_text()) == (130, "old\n")


def test_a_yes_from_a_pipe_is_no_yes_and_a_failure_does_not_end_the_chat(scripted, file):
    scripted(patch("new"), Say("Denied."), HttpError(400, "Oops."), Say("Still here."))

    done = harness("chat", "-d", file.parent, input="Change it.\nyes\n\nAnd?\n")

    assert (done.status, done.stdout, file.read_text()) == (1, "Denied.\nStill here.\n", "old\n")
    assert "only at a terminal" in done.stderr and "Oops." in done.stderr


def test_without_a_credential_it_says_how_to_get_one():
    done = harness("chat", input="")

    assert done.status == 2 and "harness auth login" in done.stderr


@pytest.fixture
def terminal(cleanup):
    ends = pty.openpty()
    for end in ends:
        cleanup.callback(os.close, end)
    return ends


@pytest.mark.parametrize("typed", ["y\n", " YES \n", "\n", "n\n", "yes please\n", "ye\n", "\x04", "yes\x04"])
def test_only_yes_is_yes(terminal, typed):
    keyboard, line = terminal

    assert confirm(line, lambda: os.write(keyboard, typed.encode())) == (typed in ("y\n", " YES \n"))


def test_silence_is_no_even_after_a_yes_that_was_typed_ahead(terminal, monkeypatch):
    keyboard, line = terminal
    monkeypatch.setattr("harness.builtin.approval.APPROVAL_TIMEOUT_SECONDS", 0.05)
    os.write(keyboard, b"yes\n")
    wait_until(lambda: os.read(keyboard, 100).endswith(b"\n"))  # Its echo.

    assert not confirm(line, lambda: None)
