"""Shell scripts stand in for the registries' clients, except where a test is marked `real`."""

import os
import shlex
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import HarnessError, RunSpec, get_adapter, run
from harness.adapters import Package
from harness.installation.installing import install
from harness.process.folders import data_folder, installed_programs
from tests.support.processes import python_program, wait_until
from tests.support.programs import Programs

NAME = "claude-code"
VERIFIED = get_adapter(NAME).version
NPM = """
echo "$*" >> "$(dirname "$0")/calls"
prefix=$4 name=${8%@*} version=${8##*@}
[ "$version" != latest ] || version=99.0.0
mkdir -p "$prefix/bin" "$prefix/lib/node_modules/$name"
echo "{\\"version\\": \\"$version\\"}" > "$prefix/lib/node_modules/$name/package.json"
for program in claude helper; do
    printf '#!/bin/sh\\necho %s\\n' "$version" > "$prefix/bin/$program"
    chmod +x "$prefix/bin/$program"
done
"""


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_DATA_DIR", str(tmp_path / "my data"))
    programs = Programs(tmp_path / "path", monkeypatch)
    programs.add("node", "echo v22.19.0")
    programs.add("npm", NPM)
    return programs


@pytest.fixture
def comes_from(monkeypatch):
    return lambda package: monkeypatch.setattr(get_adapter(NAME), "package", package)


def version_that_runs():
    return run(RunSpec(NAME, "Go.", data_folder())).stdout.strip()


def copies():
    return list(data_folder().glob(f"clis/{NAME}/*-*"))


def calls(programs):
    return (programs.folder / "calls").read_text().splitlines()


def refusal(name=NAME, **options):
    with pytest.raises(HarnessError) as raised:
        install(name, **options)
    return raised.value


def test_runs_find_the_verified_version():
    assert install(NAME).to_dict() == {
        "harness": NAME,
        "version": VERIFIED,
        "path": str(installed_programs() / "claude"),
        "changed": True,
        "shadowed_by": None,
    }
    assert version_that_runs() == VERIFIED


def test_what_is_there_already_needs_no_tool(programs):
    install(NAME)
    for tool in programs.folder.iterdir():
        tool.unlink()
    assert not install(NAME).changed


def test_another_version_replaces_the_last():
    install(f"{NAME}@1.0.0")
    assert install(f"{NAME}@2.0.0-rc.1").changed
    assert version_that_runs() == "2.0.0-rc.1"
    assert len(copies()) == 1


def test_latest_is_looked_up_every_time(programs):
    assert [install(f"{NAME}@latest").version for _ in range(2)] == ["99.0.0", "99.0.0"]
    assert len(calls(programs)) == 2


@pytest.mark.parametrize("lost", ["bin/claude", f"clis/{NAME}/current", f"clis/{NAME}/current/bin/claude"])
def test_a_damaged_install_is_made_again(lost):
    install(NAME)
    (data_folder() / lost).unlink()
    assert install(NAME).changed
    assert version_that_runs() == VERIFIED


def test_companions_come_and_go_with_the_package(programs, comes_from):
    comes_from(Package("npm", "agent", companions=("helper@1.5.0",), interpreter="helper"))
    install(NAME)
    assert calls(programs)[0].endswith(f" agent@{VERIFIED} helper@1.5.0")
    assert os.access(installed_programs() / "helper", os.X_OK)

    comes_from(Package("npm", "agent"))
    assert install(NAME).changed
    assert os.listdir(installed_programs()) == ["claude"]


def test_a_cli_runs_on_the_interpreter_that_came_with_it(programs, comes_from):
    comes_from(Package("npm", "agent", companions=("helper@1.5.0",), interpreter="helper"))
    programs.add("npm", NPM, 'echo "#!/usr/bin/env helper" > "$prefix/bin/claude"')
    programs.add("helper", "echo too old")

    install(NAME)

    assert version_that_runs() == VERIFIED


def test_a_copy_on_path_is_named_unless_it_is_this_one(programs):
    other = programs.add("claude")
    assert install(NAME).shadowed_by == other
    other.unlink()
    other.symlink_to(installed_programs() / "claude")
    assert install(NAME).shadowed_by is None


def test_other_users_can_read_it():
    umask = os.umask(0o022)
    try:
        install(NAME)
    finally:
        os.umask(umask)
    assert [path for path in data_folder().rglob("*") if path.is_dir() and path.stat().st_mode & 0o5 != 0o5] == []


def test_the_installers_output_is_passed_on(programs):
    programs.add("npm", NPM, "echo added 2 packages")
    chunks = []
    install(NAME, on_output=lambda chunk, stream: chunks.append(chunk))
    assert "".join(chunks) == "added 2 packages\n"


@pytest.mark.parametrize(
    ("ending", "timeout", "explanation"),
    [
        ("echo no such version >&2; exit 3", 60, "npm: exited with 3\nno such version"),
        ("kill -KILL $$", 60, "SIGKILL"),
        ("exec sleep 60", 0.2, "npm: timed out"),
        ('rm "$prefix/bin/claude"', 60, "provides no program named 'claude'"),
        ('rm -r "$prefix"', 60, "did not install"),
    ],
)
def test_a_failure_leaves_the_previous_version(programs, ending, timeout, explanation):
    install(f"{NAME}@1.0.0")
    programs.add("npm", NPM, ending)
    error = refusal(f"{NAME}@2.0.0", timeout_seconds=timeout)
    assert error.code == "launch-failed"
    assert explanation in error.message
    assert version_that_runs() == "1.0.0"
    assert len(copies()) == 1


def test_a_failed_first_install_links_nothing(programs):
    programs.add("npm", NPM, "exit 1")
    refusal()
    assert not os.path.lexists(installed_programs() / "claude")


def test_a_killed_install_leaves_the_previous_version_and_is_swept_away(programs, census):
    install(f"{NAME}@1.0.0")
    programs.add("npm", NPM, census.sleeper)
    with python_program(f"from harness.installation.installing import install; install('{NAME}@2.0.0')"):
        census.wait_for(1)
    wait_until(lambda: not census.survivors())
    assert version_that_runs() == "1.0.0"

    programs.add("npm", NPM)
    install(f"{NAME}@2.0.0")
    assert version_that_runs() == "2.0.0"
    assert len(copies()) == 1


def test_of_several_installs_at_once_one_does_the_work(programs):
    programs.add("npm", "sleep 0.2", NPM)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(each.changed for each in pool.map(install, [NAME] * 4)) == [False, False, False, True]
    assert len(calls(programs)) == 1


def test_a_data_folder_that_cannot_be_used_is_named():
    data_folder().touch()
    assert str(data_folder()) in refusal().message


@pytest.mark.parametrize(
    "version",
    ["", "--force", "../x", "1/x", "file:x", "npm:other@1", "^1", "1 2", "1\n", "1.tgz", "1.TAR.GZ", "1" * 99],
)
def test_only_a_version_reaches_the_installer(version):
    error = refusal(f"{NAME}@{version}")
    assert (error.code, error.message.partition(":")[0]) == ("invalid-options", "version")
    assert not data_folder().exists()


def test_an_unknown_name_is_refused():
    assert refusal("claude@1.0.0").code == "unknown-harness"


def test_a_cli_with_no_package_gets_its_hint(comes_from, monkeypatch):
    comes_from(None)
    monkeypatch.setattr(get_adapter(NAME), "install_hint", "Ask its makers.")
    assert refusal().message == f"harness cannot install {NAME}. Ask its makers."


@pytest.mark.parametrize(
    ("package", "removed", "need"),
    [
        (Package("npm", "agent", "22.19"), "node", "Node 22.19 or newer, and there is no `node` on PATH"),
        (Package("npm", "agent", "22.100"), "npm", "node is 22.19.0"),
        (Package("npm", "agent", "22.19"), "npm", "no `npm` on PATH"),
        (Package("pypi", "agent", "3.98"), "npm", "Python 3.98 or newer"),
        (Package("pypi", "agent", "3.8", "3.9"), "npm", "Python 3.8 to 3.9"),
        (Package("conda-forge", "agent"), "npm", "micromamba, mamba or conda"),
    ],
)
def test_a_missing_tool_is_named(programs, comes_from, package, removed, need):
    comes_from(package)
    (programs.folder / removed).unlink()
    assert need in refusal().message


def test_the_newest_python_in_range_that_works_is_chosen(programs, comes_from):
    comes_from(Package("pypi", "agent", "3.96", "3.98"))
    for minor in (96, 97, 99):
        programs.add(f"python3.{minor}", f'[ "$1" = --version ] && echo Python 3.{minor}.4')
    programs.add("python3.98", "exit 127")
    assert "python3.97: exited with 1" in refusal().message


def test_conda_is_held_to_conda_forge(programs, comes_from):
    comes_from(Package("conda-forge", "my-agent"))
    programs.add(
        "conda",
        f'echo "$*" > {shlex.quote(str(programs.folder / "calls"))}',
        'mkdir -p "$4/bin" "$4/conda-meta" && cd "$4" && touch bin/claude && chmod +x bin/claude',
        "touch conda-meta/my-agent-extras-7.0-0.json conda-meta/my-agent-1.2-h0_0.json",
    )
    assert install(f"{NAME}@1.2").version == "1.2"
    assert calls(programs)[0].endswith(" --override-channels --channel conda-forge my-agent==1.2")


@pytest.mark.real
def test_pip_installs_into_a_virtualenv_of_its_own(comes_from, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "my_agent-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("my_agent.py", "import sys\ndef main(): print(sys.prefix)")
        wheel.writestr("my_agent-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: my-agent\nVersion: 1.0\n")
        wheel.writestr("my_agent-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("my_agent-1.0.dist-info/entry_points.txt", "[console_scripts]\nclaude = my_agent:main\n")
        wheel.writestr("my_agent-1.0.dist-info/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    comes_from(Package("pypi", "my-agent", newest_runtime=f"3.{sys.version_info.minor}"))

    assert [install(f"{NAME}@1.0").changed for _ in range(2)] == [True, False]
    assert [version_that_runs()] == [str(copy) for copy in copies()]
