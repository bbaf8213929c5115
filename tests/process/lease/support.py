"""A workdir with its state folder, and real processes to hold leases on it."""

import os
import signal
import stat
import traceback
from contextlib import contextmanager
from pathlib import Path

from harness.process.keeper.lease import recover, take

TEXT = "Answer in haiku, whatever is asked.\nNever mention the weather.\n"
ORIGINAL = b"# Rules\nUse tabs.\n"
LONG_AGO_NS = 1_500_000_000_123_456_789
NOBODY = 65534


class Site:
    def __init__(self, root, state=None):
        self.root = Path(root).resolve()
        self.state = Path(state or self.root / "state")
        self.work = self.root / "work"
        self.work.mkdir(parents=True)
        self.file = self.work / "AGENTS.md"

    def write(self, name="AGENTS.md", content=ORIGINAL, mode=0o640):
        path = self.work / name
        path.write_bytes(content)
        path.chmod(mode)
        os.utime(path, ns=(LONG_AGO_NS, LONG_AGO_NS))
        return path

    def share(self, inherited=""):
        return take(str(self.state), str(self.work), [], inherited)

    def project(self, *names, text=TEXT, inherited=""):
        projections = [(name, [name], text) for name in names or ["AGENTS.md"]]
        return take(str(self.state), str(self.work), projections, inherited, {"PATH": os.environ["PATH"]})

    def abandon(self, *names):
        """Project in a process that is then killed."""

        def holder():
            self.project(*names)
            os.kill(os.getpid(), signal.SIGKILL)

        assert wait(spawn(holder)) == -signal.SIGKILL

    def recover(self):
        return recover(str(self.state))

    def snapshot(self):
        return {str(path.relative_to(self.work)): _describe(path) for path in self.work.rglob("*")}

    def leftovers(self):
        return [*self.state.glob("locks/*"), *self.state.glob("notes/*")]

    def kept(self):
        return {str(path): path.read_bytes() for path in self.state.glob("kept/*/*")}


def _describe(path):
    found = path.lstat()
    if stat.S_ISDIR(found.st_mode):
        return "folder"
    content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
    return content, found.st_mode, found.st_mtime_ns, found.st_uid, found.st_gid


def append(path, content):
    with open(path, "ab") as file:
        file.write(content)


def spawn(function):
    """Run `function` in a forked process of bounded life, which exits with what it returns."""
    if pid := os.fork():
        return pid
    code = 99
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(100)
        code = function() or 0
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(code)


def wait(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@contextmanager
def held_elsewhere(take_lease):
    """Yields the pid and token of a process that holds a lease, and kills it afterwards."""
    reader, writer = os.pipe()

    def holder():
        os.write(writer, take_lease().token.encode() + b"\n")
        signal.pause()

    pid = spawn(holder)
    os.close(writer)
    try:
        with open(reader) as pipe:
            line = pipe.readline()
        assert line, "the holder got no lease"
        yield pid, line.strip()
    finally:
        os.kill(pid, signal.SIGKILL)
        wait(pid)
