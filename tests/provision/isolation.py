"""Real CLIs call home by themselves, so they are run only where loopback is the whole network.

As a pytest plugin, this refuses `--real` anywhere else.
"""

import os
import shutil
import subprocess

import psutil
import pytest

from tests.provision.declared import SYSTEM_PATH


def isolated(argv):
    """`argv` in a new network namespace, as the same user."""
    with_loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if os.geteuid() == 0:
        return ["unshare", "--net", *with_loopback, *argv]
    # The capabilities that come with the user namespace are kept only until loopback is up.
    without_capabilities = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all", "--"]
    return ["unshare", "--net", "--map-current-user", "--keep-caps", *with_loopback, *without_capabilities, *argv]


def require_isolation():
    path = f"{os.environ.get('PATH', '')}:{SYSTEM_PATH}"
    refusal = "The real tests run only in a network namespace of their own"
    if not shutil.which("unshare", path=path):
        raise SystemExit(f"{refusal}, which takes Linux and `unshare`.")
    trial = subprocess.run(isolated(["true"]), env={"PATH": path}, capture_output=True, text=True, timeout=60)
    if trial.returncode != 0:
        raise SystemExit(f"{refusal}, and none can be made here: {trial.stderr.strip()}")


def pytest_configure(config):
    # Some kernels give every namespace a few tunnel devices, which are down.
    others = [name for name, state in psutil.net_if_stats().items() if name != "lo" and "up" in state.flags.split(",")]
    if config.getoption("--real") and others:
        raise pytest.UsageError(
            f"--real needs loopback as the only network, but {others[0]} is up: use bin/test --real"
        )
