import os
import socket
import sys
from pathlib import Path

import pytest

from harness.builtin.credentials import save_sign_in, sign_in_file
from harness.builtin.sign_in import SignIn
from harness.builtin.workspace import MAX_FILE_BYTES
from tests.builtin.support import KEY, error_of, use

SECRET = "the secret"


@pytest.fixture
def outside(tmp_path):
    (folder := tmp_path / "outside").mkdir()
    (folder / "file").write_text(SECRET)
    return folder


def assert_unreachable(tools, path, reason):
    assert reason in error_of(tools, "read_file", path=path)
    assert reason in error_of(tools, "propose_patch", path=path, old_text="e", new_text="x")
    assert use(tools, "search_code", pattern=".") == "No matches."


@pytest.mark.parametrize("folder", [".aws", ".kube/cache"])
def test_a_secret_folder_is_no_workdir(toolbox, workdir, folder):
    (workdir / folder).mkdir(parents=True)
    (workdir / folder / "config").write_text(SECRET)

    assert "off limits" in error_of(toolbox(workdir / folder), "read_file", path="config")


@pytest.mark.parametrize("path", ["../outside/file", "a/../../outside/file", "..", "{outside}/file", "a\0b"])
def test_a_path_that_leaves_is_refused_by_every_tool(toolbox, outside, path):
    tools, path = toolbox(), path.format(outside=outside)

    assert_unreachable(tools, path, "not a path inside")
    assert "not a path inside" in error_of(tools, "list_files", path=path)
    assert "not a path inside" in error_of(tools, "search_code", path=path, pattern=".")


def test_no_link_is_followed(toolbox, workdir, outside):
    (workdir / "soft").symlink_to(outside / "file")
    (workdir / "folder").symlink_to(outside)
    (workdir / "hard").hardlink_to(outside / "file")

    for path, reason in {"soft": "symlink", "folder/file": "symlink", "hard": "hard link"}.items():
        assert_unreachable(toolbox(), path, reason)
    assert use(toolbox(), "list_files") == "hard"


@pytest.mark.parametrize("swapped", ["folder", "file"])
@pytest.mark.parametrize("becomes", ["symlink", "fifo"])
def test_a_swap_between_the_look_and_the_opening_gains_nothing(
    toolbox, workdir, outside, monkeypatch, swapped, becomes
):
    (workdir / "folder").mkdir()
    (workdir / "folder/file").write_text("harmless")
    victim, target = (
        (workdir / "folder", outside) if swapped == "folder" else (workdir / "folder/file", outside / "file")
    )
    tools, real_open = toolbox(), os.open

    def swap_and_open(name, *arguments, **options):
        if name == swapped:
            victim.rename(workdir / "aside")
            victim.symlink_to(target) if becomes == "symlink" else os.mkfifo(victim)
        return real_open(name, *arguments, **options)

    monkeypatch.setattr(os, "open", swap_and_open)

    assert error_of(tools, "read_file", path="folder/file").startswith("folder/file")
    assert (workdir / "aside").exists()


def test_only_text_files_of_a_sane_size_are_read(toolbox, workdir, monkeypatch):
    os.mkfifo(workdir / "fifo")
    monkeypatch.chdir(workdir)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    (workdir / "binary").write_bytes(b"text\0")
    (workdir / "latin").write_bytes(b"caf\xe9")
    (workdir / "huge").write_text("e" * (MAX_FILE_BYTES + 1))
    reasons = {"fifo": "neither", "socket": "neither", "binary": "not UTF-8", "latin": "not UTF-8", "huge": "larger"}

    for path, reason in (reasons | {".": "a folder", "absent": "No such file", "x" * 300: "too long"}).items():
        assert_unreachable(toolbox(), path, reason)


@pytest.mark.parametrize("path", [".env", ".ENV.local", "a/prod.env", ".git/config", ".ssh/config", "tls/site.key"])
def test_the_usual_secret_files_are_neither_listed_nor_reached(toolbox, workdir, path):
    (workdir / path).parent.mkdir(exist_ok=True)
    (workdir / path).write_text(SECRET)

    assert_unreachable(toolbox(), path, "off limits")
    assert use(toolbox(), "list_files") == "No files."


@pytest.mark.parametrize(
    "content",
    [
        "-----BEGIN OPENSSH PRIVATE KEY-----\n" + "A" * 70,
        '{"private_key": "-----BEGIN PRIVATE KEY-----\\n' + "A" * 64,
        f"export OPENAI_API_KEY={KEY}",
    ],
)
def test_a_credential_is_recognised_under_any_name(toolbox, workdir, monkeypatch, content):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (workdir / "notes").write_text(content)

    assert_unreachable(toolbox(), "notes", "holds a credential")


def test_what_only_resembles_a_secret_is_read(toolbox, workdir, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    (workdir / ".env.example").write_text('none "-----BEGIN PRIVATE KEY-----" {"refresh_token": token}')

    assert "none" in use(toolbox(), "read_file", path=".env.example")


def test_the_sign_in_is_out_of_reach_in_a_workspace_that_holds_it(toolbox, workdir, monkeypatch):
    monkeypatch.setenv("HARNESS_DATA_DIR", str(workdir / "data"))
    opened_before_signing_in = toolbox()
    save_sign_in(SignIn("a" * 30, "r" * 30, "account", None, None))

    assert_unreachable(opened_before_signing_in, "data/auth/chatgpt.json", "holds a credential")
    assert_unreachable(toolbox(), "data/auth/chatgpt.json", "off limits")
    assert "off limits" in error_of(toolbox(sign_in_file().parent), "read_file", path="chatgpt.json")

    (workdir / "link").hardlink_to(sign_in_file())
    assert_unreachable(toolbox(), "link", "hard link")
    sign_in_file().unlink()
    assert_unreachable(toolbox(), "link", "holds a credential")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_its_own_environment_is_out_of_reach_from_the_root_and_from_proc(toolbox, monkeypatch):
    own = Path("proc", str(os.getpid()))

    assert "off limits" in error_of(toolbox("/"), "read_file", path=f"{own}/environ")
    assert "off limits" in error_of(toolbox("/" / own), "read_file", path="environ")
    monkeypatch.setattr("harness.builtin.secret_files._KERNEL_MOUNTS", ())  # As if it were mounted elsewhere.
    assert use(toolbox("/"), "read_file", path=f"{own}/status") == "The file is empty."
