"""The folder that keeps what the `real` tests need from one run to the next."""

import fcntl
import os
import re
import shutil
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from harness import HarnessError, get_adapter, list_adapters
from harness.installation.installing import install
from harness.process.folders import DATA_VARIABLE
from tests.provision.declared import SYSTEM_PATH

CACHE_VARIABLE = "HARNESS_TEST_CACHE"
INSTALLS_AT_ONCE = 3
INSTALL_SECONDS = 900


class Cache:
    def __init__(self):
        chosen = Path(os.environ.get(CACHE_VARIABLE) or f"/var/tmp/harness-test-{os.geteuid()}").absolute()
        chosen.mkdir(mode=0o755, parents=True, exist_ok=True)
        # Programs are run from here, and anyone can make a folder or a link in /var/tmp.
        owners, mode = {chosen.lstat().st_uid, chosen.stat().st_uid}, chosen.stat().st_mode
        if owners != {os.geteuid()} or mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise SystemExit(f"{chosen} is not yours alone to write to. Name another folder in {CACHE_VARIABLE}.")
        self.folder = chosen.resolve()
        self.programs = self.folder / "bin"
        self.variables = {CACHE_VARIABLE: str(self.folder), DATA_VARIABLE: str(self.folder / "data")}

    @contextmanager
    def locked(self):
        with open(self.folder / "lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def add_program(self, program):
        if found := program.on_this_machine():
            self._link(program.name, Path(found))
        elif program.conda:
            self._link(program.name, self._conda_prefix(program) / "bin" / program.name)
        else:
            raise SystemExit(f"The real tests need `{program.name}`, which Debian has in the package {program.debian}.")

    def add_virtualenv(self, name, packages):
        def make(folder):
            _run(sys.executable, "-m", "venv", folder)
            pip_install(folder / "bin" / "python", packages)

        _make_once(self.folder / "virtualenvs" / name, [sys.base_prefix, *packages], make)

    def add_folder(self, declared):
        """Its virtualenv must be there. It is made again when its script changes."""

        def make(folder):
            folder.mkdir(parents=True)
            _run(self.folder / "virtualenvs" / declared.virtualenv / "bin" / "python", "-I", declared.script, folder)

        _make_once(self.folder / "folders" / declared.name, [declared.script.read_text()], make)

    def add_agents(self):
        """Install every CLI that has a package. This process's environment must have `variables`, and the programs."""
        names = [name for name in list_adapters() if get_adapter(name).package]
        with ThreadPoolExecutor(INSTALLS_AT_ONCE) as pool:
            if failures := [failure for failure in pool.map(self._add_agent, names) if failure]:
                raise SystemExit("\n\n".join(failures))

    def _add_agent(self, name):
        started = time.monotonic()
        try:
            installed = install(name, timeout_seconds=INSTALL_SECONDS)
        except HarnessError as error:
            return error.message
        if shutil.which(installed.path.name, path=SYSTEM_PATH):  # The machine's own copy would be found first.
            self._link(installed.path.name, installed.path)
        if installed.changed:
            print(f"Installed {name} {installed.version} in {time.monotonic() - started:.0f} s", flush=True)
        return None

    def _conda_prefix(self, program):
        def make(prefix):
            if not shutil.which("micromamba"):
                wanted = f"{program.name} {program.oldest} or newer" if program.oldest else program.name
                raise SystemExit(f"The real tests need {wanted} on PATH, or micromamba to fetch it from conda-forge.")
            channel = ["--override-channels", "--channel", "conda-forge"]
            _run("micromamba", "create", "--yes", "--quiet", "--prefix", prefix, *channel, program.conda)

        return _make_once(self.folder / "conda" / re.sub(r"[^\w.]+", "-", program.conda), [program.conda], make)

    def _link(self, name, target):
        link, draft = self.programs / name, self.folder / f"link-to-{name}"
        if target != link:
            self.programs.mkdir(exist_ok=True)
            draft.unlink(missing_ok=True)
            draft.symlink_to(target)
            draft.replace(link)  # In one step, since tests from another checkout may be using it.


def pip_install(python, packages):
    if packages:
        _run(python, "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *packages)


def _make_once(folder, recipe, make):
    """Make `folder` afresh, unless it was finished from the same recipe."""
    stamp, text = folder / ".recipe", "\n".join(recipe)
    if not stamp.exists() or stamp.read_text() != text:
        print(f"Setting up {folder} ...", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        make(folder)
        stamp.write_text(text)
    return folder


def _run(*argv):
    if subprocess.run(argv, stdin=subprocess.DEVNULL, timeout=INSTALL_SECONDS).returncode != 0:
        raise SystemExit(f"Failed: {' '.join(map(str, argv))}")
