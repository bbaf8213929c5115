"""Callers as they really are."""

import asyncio
import json
import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import run_subprocess
from tests.support.processes import python_program

PRELUDE = """
import json, os, sys
from harness import run_subprocess
def sh(script, **options):
    return run_subprocess(["sh", "-c", script], cwd=options.pop("cwd", sys.argv[1]), **options)
def report(*values):
    with open(os.path.join(sys.argv[1], "report"), "w") as file:
        json.dump(values, file)
"""


@pytest.fixture
def caller(workdir):
    """Runs a program after PRELUDE, and returns what it reported."""

    def run_program(source):

        with python_program(PRELUDE + textwrap.dedent(source), workdir, stderr=subprocess.PIPE) as program:
            assert (program.communicate()[1], program.returncode) == ("", 0)
        return json.loads((workdir / "report").read_text())

    return run_program


def test_many_threads(workdir):
    def echo(number):
        return run_subprocess(["cat"], cwd=workdir, stdin=str(number), cancel=threading.Event()).stdout

    threads_before = threading.active_count()
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(echo, range(100))) == [str(number) for number in range(100)]
    assert threading.active_count() <= threads_before


def test_blocking_call_inside_a_running_event_loop(workdir):
    async def cell():
        return run_subprocess(["echo", "hi"], cwd=workdir)

    assert asyncio.run(cell()).stdout == "hi\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(method, caller):
    assert caller(f"""
        import functools, multiprocessing
        sh("true")
        with multiprocessing.get_context("{method}").Pool(2) as pool:
            outcomes = pool.map(functools.partial(run_subprocess, cwd="/"), [["echo", str(n)] for n in range(6)])
            pool.close()
            pool.join()
        report("".join(outcome.stdout for outcome in outcomes), sh("echo after").stdout)
    """) == ["0\n1\n2\n3\n4\n5\n", "after\n"]


def test_later_changes_of_directory_environment_and_umask_apply(caller, workdir):
    (workdir / "sub").mkdir()

    assert caller("""
        sh("true")
        os.chdir(sys.argv[1]); os.environ["LATER"] = "yes"; os.umask(0o027)
        report(sh("pwd; echo $LATER; umask", cwd="sub").stdout.split())
    """) == [[os.path.realpath(workdir / "sub"), "yes", "0027"]]


def test_limits_that_the_caller_takes_on_later_apply(caller):
    assert caller("""
        import resource
        sh("true")
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
        os.nice(1)
        report(sh("ulimit -n").stdout, int(sh("nice").stdout) - os.nice(0))
    """) == ["200\n", 0]


def test_sigchld_ignored_and_signals_blocked(caller):
    assert caller("""
        import signal
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGCHLD])
        report(sh("exit 4").exit_code, sh("exec sleep 60", timeout_seconds=0.1, grace_seconds=30).signal)
    """) == [4, "SIGTERM"]


def test_closed_standard_streams(caller):
    assert caller("""
        def print_anyway(*_):
            try:
                os.write(1, b"noise")
            except OSError:
                pass
        os.closerange(0, 3)
        outcomes = [sh("cat; echo err >&2; sleep 0.1", stdin="out", on_output=print_anyway) for _ in range(2)]
        report(*[[outcome.stdout, outcome.stderr, outcome.exit_code] for outcome in outcomes])
    """) == 2 * [["out", "err\n", 0]]


def test_callers_own_stdin_is_not_inherited(workdir):
    source = PRELUDE + "print(repr(sh('cat').stdout), sys.stdin.read())"
    with python_program(source, workdir, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        assert program.communicate("mine")[0] == "'' mine\n"


def test_default_socket_timeout_of_the_program_does_not_apply(caller):
    assert caller("""
        import socket
        socket.setdefaulttimeout(0.0001)
        report(sh("wc -c", stdin="x" * 3_000_000).stdout.strip())
    """) == ["3000000"]


def test_exhausted_descriptors_give_a_clear_outcome_and_leak_none(caller):
    errors, leaked, afterwards = caller("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        sh("true")
        held, errors, before = [], [], len(os.listdir("/dev/fd"))
        try:
            while True:
                held.append(os.open(os.devnull, os.O_RDONLY))
        except OSError:
            pass
        while (outcome := sh("true")).launch_error:
            errors.append(outcome.interruption)
            os.close(held.pop())
        for fd in held:
            os.close(fd)
        report(errors, len(os.listdir("/dev/fd")) - before, outcome.exit_code)
    """)

    assert len(errors) > 3 and all("Too many open files" in error and "ulimit" in error for error in errors)
    assert (leaked, afterwards) == (0, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="asks prctl")
def test_caller_is_never_made_a_subreaper(caller):
    assert caller("""
        import ctypes
        sh("true")
        flag = ctypes.c_int(-1)
        ctypes.CDLL(None).prctl(37, ctypes.byref(flag), 0, 0, 0)
        report(flag.value)
    """) == [0]


def test_unwritable_home_falls_back_to_a_private_temporary_folder(caller, workdir):
    assert caller("""
        from harness.process.folders import state_folder
        os.environ.update(HOME="/dev/null/home", TMPDIR=sys.argv[1])
        os.environ.pop("HARNESS_STATE_DIR"); os.environ.pop("XDG_STATE_HOME", None)
        report(sh("echo hi").stdout, str(state_folder().parent), oct(state_folder().stat().st_mode))
    """) == ["hi\n", str(workdir), "0o40700"]
