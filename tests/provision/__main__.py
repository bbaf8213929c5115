"""`python -m tests.provision PYTEST...` runs the tests in isolation, and fetches what the `real` ones need.

The other tests run first, while the CLIs are being installed.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

from pytest import ExitCode

from tests.provision.cache import Cache, pip_install
from tests.provision.declared import SYSTEM_PATH, read_needs
from tests.provision.isolation import isolated, require_isolation


def provision_programs(cache, needs):
    with cache.locked():
        for program in needs.programs:
            if not program.real_only:
                cache.add_program(program)
        pip_install(sys.executable, needs.packages)


def provision_the_rest(cache, needs):
    os.nice(10)  # The tests that run meanwhile come first.
    os.environ.update(cache.variables, PATH=f"{cache.programs}:{os.environ['PATH']}")
    with cache.locked():
        for program in needs.programs:
            if program.real_only:
                cache.add_program(program)
        for name, packages in needs.virtualenvs.items():
            cache.add_virtualenv(name, packages)
        for folder in needs.folders:
            cache.add_folder(folder)
        cache.add_agents()


def run_phase(cache, command, phase):
    with tempfile.TemporaryDirectory(prefix="harness-test-home-") as home:
        bare = {"PATH": f"{cache.programs}:{SYSTEM_PATH}", "HOME": home, "LANG": "C.UTF-8", **cache.variables}
        return subprocess.call(isolated([*command, f"--phase={phase}"]), env=bare)


def main(command):
    require_isolation()
    os.umask(0o022)  # Some tests run these programs as another user.
    cache, needs = Cache(), read_needs()
    provision_programs(cache, needs)
    with ProcessPoolExecutor(1) as installer:
        installing = installer.submit(provision_the_rest, cache, needs)
        statuses = {run_phase(cache, command, "plain")}
        installing.result()
    statuses.add(run_phase(cache, command, "real"))
    return max(statuses - {ExitCode.NO_TESTS_COLLECTED}, default=ExitCode.NO_TESTS_COLLECTED)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
