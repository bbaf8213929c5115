import subprocess
import sys


def test_runs_with_random_endings_leak_nothing(pytestconfig):
    command = [sys.executable, "-m", "tests.support.soak", "200", "fixed seed"]
    soak = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=110)

    assert (soak.stdout.splitlines()[1:], soak.stderr) == (["nothing leaked"], "")
