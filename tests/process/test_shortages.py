"""A machine that has run out of something says so, and blames neither the command nor harness."""

import json
import shlex
import subprocess
import sys

import pytest

from harness import HarnessError, open_terminal, run_subprocess
from tests.support.agents import FINISH, START
from tests.support.cli import harness
from tests.support.ordinary_user import OrdinaryUser

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs namespaces")

# In a user namespace of its own, no other process of the user counts against `ulimit -u`.
ALONE = ["unshare", "--user", "--map-current-user"]


@pytest.fixture
def user(tmp_path):
    return OrdinaryUser(tmp_path)


@pytest.mark.parametrize(
    ("limit", "cancel"),
    [(1, "None"), (1, "threading.Event()"), (2, "None"), (3, "None")],
    ids=["no server", "no thread", "no keeper", "no command"],
)
def test_no_more_processes(limit, cancel, user):
    source = f"""if True:
        import json, resource, threading, harness
        resource.setrlimit(resource.RLIMIT_NPROC, ({limit}, {limit}))
        print(json.dumps(harness.run_subprocess(["true"], cwd="/", cancel={cancel}).to_dict()))
    """
    outcome = json.loads(user.run(*ALONE, sys.executable, "-c", source).stdout)

    assert outcome["termination"] == "launch-failed" and "`ulimit -u`" in outcome["interruption"]


def harness_after(user, setup, stub, command):
    """As a user whom /etc/passwd does not know, as under `docker run --user`."""
    agent = f"-h claude-code --executable {stub.executable(START, FINISH)}"
    script = f"{setup}; exec {shlex.quote(sys.executable)} -m harness {command.replace('AGENT', agent)}"
    return user.run("unshare", "--user", "--map-user=54321", "--map-group=54321", "bash", "-c", script)


@pytest.mark.parametrize("command", ["run AGENT Go.", "session", "doctor builtin"])
def test_a_command_with_no_more_threads_or_processes(command, user, stub):
    done = harness_after(user, "ulimit -u 2", stub, f"{command} --json")

    assert done.returncode == 1 and "see `ulimit -u`" in done.stdout and "reinstall" not in done.stdout


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("run AGENT Go.", 0, "Done."),
        ("run -h pi Go. --executable missing", 1, "missing was not found on PATH"),
        ("run AGENT --record Go.", 2, "this user has no home folder: set HOME, or HARNESS_DATA_DIR"),
    ],
)
def test_a_user_with_no_home(command, status, words, user, stub):
    done = harness_after(user, f"unset HOME HARNESS_DATA_DIR; export TMPDIR={user.home}", stub, command)

    assert done.returncode == status and words in done.stdout + done.stderr
    assert list(user.workdir.iterdir()) == []


@pytest.mark.parametrize("largest", ["argument 1", "the variable TEXT"])
def test_a_command_line_that_is_too_long(largest, workdir):
    text = "sk-é" * 500_000
    argv, env = (["true", text], {}) if largest == "argument 1" else (["true"], {"TEXT": text})

    outcome = run_subprocess(argv, cwd=workdir, extra_env=env)

    assert f"{largest} has 2,500,000" in outcome.launch_error and "in a file" in outcome.launch_error
    assert "sk-" not in outcome.launch_error and outcome.interruption is None


def test_a_terminal_whose_command_line_is_too_long(stub):
    with pytest.raises(HarnessError, match="the variable TEXT has 2,500,000"):
        open_terminal(stub.spec("true", env={"TEXT": "x" * 2_500_000}))


def test_a_placeholder_that_is_too_long(tmp_path, workdir):
    steps = [{"name": "big", "run": "seq 400000"}, {"name": "count", "run": "echo {input} {big} | wc -c"}]
    (workflows := tmp_path / "agent" / "workflows").mkdir(parents=True)
    (workflows.parent / "instructions.md").write_text("Work.")
    (workflows / "sizes.yaml").write_text(json.dumps({"steps": steps}))

    done = harness("workflow", workflows.parent, "sizes", "x", "-h", "builtin", "-d", workdir, "--json")

    assert "Move {big} from the command to the step's text" in done.json["failure"]["message"]


def test_full_temporary_folder(tmp_path, stub, workdir):
    source = """if True:
        import sys, harness
        spec = harness.RunSpec("claude-code", "Go.", sys.argv[1], executable=sys.argv[2], instructions="x" * 50_000)
        print(harness.run(spec).interruption)
    """
    (small := tmp_path / "small").mkdir()
    script = f'mount -t tmpfs -o size=4k tmpfs {small} && TMPDIR={small} "$@" && ls -A {small}'
    argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", sys.executable, "-c", source]
    printed = subprocess.check_output([*argv, workdir, stub.executable()], text=True, timeout=100)

    assert printed == "[Errno 28] No space left on device. Make room in TMPDIR, the state folder and the workdir.\n"
