"""`python -m tests.provision COMMAND...` fetches what the `real` tests need, then runs COMMAND in isolation."""

import os
import subprocess
import sys
import tempfile

from tests.provision.cache import Cache, pip_install
from tests.provision.declared import SYSTEM_PATH, read_needs
from tests.provision.isolation import isolated, require_isolation


def provision(cache, needs):
    for program in needs.programs:
        cache.add_program(program)
    pip_install(sys.executable, needs.packages)
    for name, packages in needs.virtualenvs.items():
        cache.add_virtualenv(name, packages)
    os.environ.update(cache.variables, PATH=f"{cache.programs}:{os.environ['PATH']}")
    cache.add_agents()


def main(command):
    require_isolation()
    os.umask(0o022)  # Some tests run these programs as another user.
    cache = Cache()
    with cache.locked():
        provision(cache, read_needs())
    with tempfile.TemporaryDirectory(prefix="harness-test-home-") as home:
        bare = {"PATH": f"{cache.programs}:{SYSTEM_PATH}", "HOME": home, "LANG": "C.UTF-8", **cache.variables}
        return subprocess.call(isolated(command), env=bare)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
