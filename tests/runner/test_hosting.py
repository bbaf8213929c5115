import os
import subprocess

import pytest

from harness import (
    HarnessError,
    RunSpec,
    build_command,
    cleanup_command,
    parse_output,
    prepare_command,
    run_subprocess,
)
from tests.support.agents import FINISH, START
from tests.support.processes import python_program, wait_until

LEASED = {"instructions": "Be brief.", "instructions_via": "file"}


def execute(command, **options):
    argv = [command.cmd, *command.args]
    return run_subprocess(argv, cwd=command.cwd, extra_env=command.env, stdin=command.stdin, **options)


def test_building_touches_and_checks_no_file(tmp_path):
    command = build_command(RunSpec("claude-code", "Go.", tmp_path / "absent", **LEASED))

    assert command.instructions_file == tmp_path / "absent" / "CLAUDE.md"
    assert (command.cmd, command.args[-1], command.stdin) == ("claude", "Go.", None)
    assert list(tmp_path.iterdir()) == []


def test_prepare_execute_parse_clean_up(stub, workdir):
    (workdir / "AGENTS.md").write_text("Mine.")
    spec = stub.spec("cat AGENTS.md >&2", START, FINISH, **LEASED)

    prepared = prepare_command(build_command(spec))
    result = parse_output(spec, execute(prepared.command))
    cleanup_command(prepared)
    cleanup_command(prepared)

    assert prepared.command.instructions_file.name == "AGENTS.md"
    assert (result.ok, result.tokens_in, "Be brief." in result.stderr) == (True, 100, True)
    assert [(path.name, path.read_text()) for path in workdir.iterdir()] == [("AGENTS.md", "Mine.")]


def test_private_files_exist_only_while_prepared(stub):
    command = build_command(stub.spec(instructions="x" * 300_000))

    with prepare_command(command):
        assert command.files[0].path.read_text() == "x" * 300_000
    assert not command.scratch.exists()


def test_cleanup_reports_an_edit_that_cannot_be_merged_once(stub, workdir):
    (workdir / "CLAUDE.md").write_text("Mine.")
    prepared = prepare_command(build_command(stub.spec(**LEASED)))
    (workdir / "CLAUDE.md").write_text("Rewritten.")

    with pytest.raises(HarnessError) as conflict:
        cleanup_command(prepared)
    cleanup_command(prepared)

    assert conflict.value.code == "instruction-conflict"
    assert (workdir / "CLAUDE.md").read_text() == "Rewritten."


def test_lease_lasts_as_long_as_the_host_even_if_it_forgets_the_handle(workdir):
    source = """
        import gc, sys, time
        from harness import *
        spec = RunSpec("claude-code", "Go.", sys.argv[1], instructions="x", instructions_via="file")
        prepare_command(build_command(spec))
        gc.collect()
        time.sleep(0.2)
        print(open(sys.argv[1] + "/CLAUDE.md").read(), flush=True)
        time.sleep(60)
    """
    with python_program(source, workdir, stdout=subprocess.PIPE) as host:
        assert host.stdout.readline()

    wait_until(lambda: not os.listdir(workdir))


def test_truncated_capture_is_not_passed_off_as_whole(stub):
    spec = stub.spec(START, FINISH)
    result = parse_output(spec, execute(build_command(spec), max_output_bytes=120))

    assert result.failure.kind == "incomplete"
    assert "truncated" in result.warnings[0]


def test_an_argument_of_the_wrong_type_is_refused_by_name(workdir):
    spec = RunSpec("claude-code", "Go.", workdir)
    with pytest.raises(HarnessError, match="command: expected a Command, got RunSpec"):
        prepare_command(spec)
    with pytest.raises(HarnessError, match="prepared: expected a PreparedCommand, got Command"):
        cleanup_command(build_command(spec))
    with pytest.raises(HarnessError, match="outcome: expected a SubprocOutcome, got str"):
        parse_output(spec, "some output")
