import os

import pytest

from tests.support.ordinary_user import OrdinaryUser

# Root needs util-linux and the right to mount, which only `bin/test --real` asks of a machine.
pytestmark = pytest.mark.real


def test_the_user_has_no_privileges_and_can_use_the_checkout(tmp_path):
    user = OrdinaryUser(tmp_path)

    done = user.python("""
        import os, pathlib, harness
        harness.run_subprocess(["touch", "made", os.path.expanduser("~/made")], cwd=".")
        print(pathlib.Path("/proc/self/status").read_text())
    """)

    assert done.returncode == 0, done.stderr
    status = dict(line.split(":\t") for line in done.stdout.splitlines() if line.startswith(("Uid", "Cap")))
    assert status["Uid"].split() == [str(user.uid)] * 4
    assert int(status["CapPrm"], 16) == int(status["CapEff"], 16) == 0
    assert (user.workdir / "made").stat().st_uid == (user.home / "made").stat().st_uid == user.uid != 0


def test_only_what_is_needed_is_opened_and_only_to_that_process(tmp_path):
    closed = tmp_path / "closed"
    (closed / "given").mkdir(parents=True)
    (closed / "other").touch()
    closed.chmod(0o700)

    done = OrdinaryUser(closed / "given").run("ls", closed)

    assert done.stdout.split() == (["given"] if os.geteuid() == 0 else ["given", "other"])
    assert (closed / "other").exists()
    assert closed.stat().st_mode & 0o777 == 0o700
