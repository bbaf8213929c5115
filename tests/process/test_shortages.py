"""A machine that has run out of something says so, and blames neither the command nor harness."""

import json
import subprocess
import sys

import pytest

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
