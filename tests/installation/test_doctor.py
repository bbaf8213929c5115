import shlex
from pathlib import Path

import pytest

from harness import HarnessError, get_adapter, list_adapters
from harness.adapters import Package
from harness.installation.doctor import doctor
from harness.process.folders import installed_programs
from tests.support.programs import Programs

NAME = "claude-code"
ANSWERS_VERSION = '[ "$1" = --version ] && echo "1.2.3 (Claude Code)" && exit'


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setattr(get_adapter(NAME), "package", Package("npm", "agent", oldest_runtime="22.19"))
    return Programs(tmp_path / "path", monkeypatch)


def diagnosis(**options):
    (only,) = doctor([NAME], **options)
    return only


def test_a_healthy_cli(programs):
    path = programs.add("claude", ANSWERS_VERSION, '[ "$*" = "auth status" ]')
    assert diagnosis().to_dict() == {
        "harness": NAME,
        "verified_version": get_adapter(NAME).version,
        "installed": True,
        "path": str(path),
        "version": "1.2.3",
        "node_ok": None,
        "signed_in": True,
        "problem": None,
        "fix": None,
    }


def test_on_a_bare_machine_every_harness_has_a_fix():
    found = doctor()
    assert [each.harness for each in found] == list_adapters()
    assert [each.harness for each in found if each.installed] == ["builtin"]
    assert [each.harness for each in found if not each.fix] == []


@pytest.mark.parametrize(("node", "is_enough"), [("v22.19.0", True), ("v22.9.0", False)])
def test_the_fix_for_a_missing_cli_mentions_an_old_node(programs, node, is_enough):
    programs.add("node", f"echo {node}")
    found = diagnosis()
    assert found.node_ok is is_enough
    assert f"`harness install {NAME}`" in found.fix
    assert ("Node 22.19 or newer" in found.fix) is not is_enough


def test_an_old_node_is_the_problem_of_a_node_script(programs):
    programs.add("node", '[ "$1" = --version ] && echo v20.1.0')
    programs.add("claude").write_text("#!/usr/bin/env node\n")
    found = diagnosis()
    assert (found.installed, found.node_ok, found.signed_in) == (True, False, None)
    assert "Node 22.19 or newer" in found.problem
    assert "20.1.0" in found.problem


def test_an_installed_copy_is_found_after_path(programs):
    installed_programs().mkdir(parents=True)
    ours = programs.add("claude", ANSWERS_VERSION).rename(installed_programs() / "claude")
    assert diagnosis().path == ours
    assert programs.add("claude", ANSWERS_VERSION) == diagnosis().path


def test_signed_out(programs):
    programs.add("claude", ANSWERS_VERSION, "exit 1")
    found = diagnosis()
    assert found.signed_in is False
    assert "claude auth login" in found.fix


def test_sign_in_is_unknown_without_an_answer(programs, monkeypatch):
    programs.add("claude", ANSWERS_VERSION, "kill -KILL $$")
    assert (diagnosis().signed_in, diagnosis().problem) == (None, None)
    programs.add("claude", ANSWERS_VERSION, "exit 0")
    monkeypatch.setattr(get_adapter(NAME), "login_check", None)
    assert diagnosis().signed_in is None


@pytest.mark.parametrize(
    ("printed", "version"),
    [
        ("codex-cli 0.9.1-alpha.2", "0.9.1-alpha.2"),
        ("GitHub Copilot CLI 1.0.3.", "1.0.3"),
        ("Hermes Agent v0.8.0rc1 (2026.4.8)", "0.8.0rc1"),
        ("unknown", None),
    ],
)
def test_the_version_is_picked_out(programs, printed, version):
    programs.add("claude", f"echo {shlex.quote(printed)}", "echo warning >&2")
    assert diagnosis().version == version


def test_a_broken_cli_is_quoted_and_not_called_signed_out(programs):
    programs.add("claude", "echo libfoo.so.1.2 not found >&2", "exit 127")
    found = diagnosis()
    assert (found.version, found.signed_in) == (None, None)
    assert found.problem == "`claude --version` fails: libfoo.so.1.2 not found"


def test_a_cli_that_hangs_is_ended(programs, census):
    programs.add("claude", census.sleeper)
    assert "in time" in diagnosis(timeout_seconds=0.3).problem
    assert not census.survivors()


def test_probes_run_side_by_side_in_empty_folders_that_are_removed(programs, census, tmp_path):
    log = shlex.quote(str(tmp_path / "folders"))
    both_are_running = f"{census.sign_in}; {census.shell_wait_for(2)}"
    programs.add("claude", f'echo "$PWD$(ls -A)" >> {log}', "touch litter", both_are_running, "echo 1.0")
    assert [each.version for each in doctor([NAME, NAME], timeout_seconds=20)] == ["1.0", "1.0"]
    folders = (tmp_path / "folders").read_text().splitlines()
    assert len(set(folders)) == 4
    assert not any(folder.endswith("litter") or Path(folder).exists() for folder in folders)


@pytest.mark.parametrize(("names", "code"), [(["claude"], "unknown-harness"), (NAME, "invalid-options")])
def test_bad_names_are_refused(names, code):
    with pytest.raises(HarnessError) as raised:
        doctor(names)
    assert raised.value.code == code
