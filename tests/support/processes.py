"""Waiting for conditions, and finding the processes that a test's scripts started."""

import os
import shlex
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, suppress

import psutil


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {condition}"
        time.sleep(0.01)
    return value


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Census:
    """Test processes sign in, by writing their pid to a file. Any that survive the test are ended."""

    def __init__(self, file):
        file.touch()
        self.file = file
        self.sign_in = f"echo $$ >> {shlex.quote(str(file))}"
        self.sleeper = self.shell("exec sleep 60")
        """A shell command that signs in, and lives for a minute."""

    def shell(self, script, *, before=":"):
        """A shell command that runs `before`, signs in, and runs `script`."""
        return f"/bin/sh -c {shlex.quote(f'{before}; {self.sign_in}; {script}')}"

    def shell_wait_for(self, count):
        """A shell command that waits until `count` processes have signed in."""
        file = shlex.quote(str(self.file))
        return f'for _ in $(seq 3000); do [ "$(wc -l < {file})" -ge {count} ] && break; sleep 0.01; done'

    def pids(self):
        return [int(line) for line in self.file.read_text().split()]

    def wait_for(self, count):
        wait_until(lambda: len(self.pids()) >= count)

    def survivors(self):
        found, last_sign_in = [], self.file.stat().st_mtime
        for pid in self.pids():
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(pid)
                if is_alive(process) and process.create_time() <= last_sign_in + 1:  # Else the pid was reused.
                    found.append(process)
        return found

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.survivors():
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def python_program(source, *arguments, **popen_options):
    """A Python program in a session of its own, killed at the end of the block if it is still there."""
    argv = [sys.executable, "-c", textwrap.dedent(source), *map(os.fspath, arguments)]
    with subprocess.Popen(argv, **{"start_new_session": True, "text": True, **popen_options}) as process:
        try:
            yield process
        finally:
            process.kill()
