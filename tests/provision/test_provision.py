import json
import os
import subprocess
import sys

import pytest

from tests.provision.cache import Cache
from tests.provision.declared import Program, read_needs
from tests.support.ordinary_user import CHECKOUT, OrdinaryUser
from tests.support.programs import Programs


@pytest.fixture
def programs(tmp_path, monkeypatch):
    return Programs(tmp_path / "path", monkeypatch)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_TEST_CACHE", str(tmp_path / "cache"))
    return Cache()


def test_needs_add_up(tmp_path):
    (tmp_path / "a.toml").write_text('packages = ["x"]\nvirtualenvs.sdk = ["y"]')
    (tmp_path / "b.toml").write_text('programs.tmux = { debian = "tmux" }\nvirtualenvs.sdk = ["z"]')
    needs = read_needs(tmp_path)
    assert (needs.packages, needs.virtualenvs) == (["x"], {"sdk": ["y", "z"]})
    assert needs.programs == [Program("tmux", debian="tmux")]


def test_a_misspelt_need_is_refused(tmp_path):
    (tmp_path / "a.toml").write_text('package = ["x"]')
    with pytest.raises(SystemExit, match=r"a\.toml: package is none of"):
        read_needs(tmp_path)


def test_a_cache_that_others_can_write_to_is_refused(cache):
    cache.folder.chmod(0o777)
    with pytest.raises(SystemExit, match="not yours alone"):
        Cache()


def test_the_machines_own_program_is_used_only_if_new_enough(cache, programs):
    own = programs.add("some-tool", "echo v22.9.0")
    cache.add_program(Program("some-tool", oldest="22", conda="some-tool=24"))
    assert (cache.programs / "some-tool").readlink() == own
    with pytest.raises(SystemExit, match=r"some-tool 22\.19 or newer on PATH, or micromamba"):
        cache.add_program(Program("some-tool", oldest="22.19", conda="some-tool=24"))


def test_a_conda_package_is_fetched_until_that_succeeds_and_then_kept(cache, programs):
    program = Program("some-tool", conda="some-tool=24")
    fetch = 'mkdir -p "$5/bin" && touch "$5/bin/some-tool"'
    programs.add("micromamba", fetch, "exit 1")
    with pytest.raises(SystemExit, match="Failed: micromamba"):
        cache.add_program(program)
    programs.add("micromamba", fetch)
    cache.add_program(program)
    programs.add("micromamba", "exit 1")
    cache.add_program(program)
    assert (cache.programs / "some-tool").is_file()


def test_a_folder_is_kept_until_its_script_changes(cache, tmp_path):
    (tmp_path / "a.toml").write_text('folders.samples = { script = "make.py", virtualenv = "sdk" }')
    (python := cache.folder / "virtualenvs/sdk/bin/python").parent.mkdir(parents=True)
    python.symlink_to(sys.executable)
    [declared], made = read_needs(tmp_path).folders, cache.folder / "folders/samples"

    def files_made_by_script_for(name):
        declared.script.write_text(f"import sys; open(sys.argv[1] + '/{name}', 'x')")
        cache.add_folder(declared)
        return {file.name for file in made.glob("[!.]*")}

    assert files_made_by_script_for("first") == {"first"}
    (made / "kept").touch()
    assert files_made_by_script_for("first") == {"first", "kept"}
    assert files_made_by_script_for("second") == {"second"}


@pytest.mark.real
def test_an_ordinary_user_is_isolated_as_themselves_with_a_working_loopback(tmp_path):
    user = OrdinaryUser(tmp_path)
    inside = """
import json, os, socket
socket.create_connection((server := socket.create_server(("127.0.0.1", 0))).getsockname())
capabilities = open("/proc/self/status").read().split("CapEff:")[1].split()[0]
print(json.dumps([os.getuid(), int(capabilities, 16), os.readlink("/proc/self/ns/net")]))
"""
    launcher = """
import os, sys
from tests.provision.isolation import isolated
os.execvp("unshare", isolated(sys.argv[1:]))
"""

    done = user.python(launcher, sys.executable, "-c", inside, env={"PYTHONPATH": str(CHECKOUT)})

    assert done.returncode == 0, done.stderr
    uid, capabilities, network = json.loads(done.stdout)
    assert (uid, capabilities) == (user.uid, 0)
    assert network != os.readlink("/proc/self/ns/net")


@pytest.mark.real
def test_pytest_refuses_real_tests_beside_another_interface():
    with_interface = ["sh", "-c", 'ip link add wire type veth && ip link set wire up && exec "$@"', "sh"]
    pytest_real = [sys.executable, "-m", "pytest", "--real", "--collect-only", __file__]
    argv = ["unshare", "--map-root-user", "--net", *with_interface, *pytest_real]

    done = subprocess.run(argv, cwd=CHECKOUT, capture_output=True, text=True, timeout=100)

    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "wire is up: use bin/test --real" in done.stderr
