import re

import pytest

from harness import HarnessError, RunSpec, build_command, get_adapter, list_adapters
from harness.verification.verify import verify
from tests.support.plugins import EXAMPLE, example_installed, installed

POCKET = "pocket_adapter:Pocket"


def test_the_example_is_found_by_its_entry_point_and_passes_every_scenario_that_it_claims(tmp_path):
    assert "pocket" not in list_adapters()
    with example_installed(tmp_path):
        assert "pocket" in list_adapters()
        checks = verify(["pocket"])

    assert [(check.scenario, check.status, check.detail) for check in checks if check.status != "passed"] == [
        ("resume", "skipped", "it does not support 'resume'"),
        ("edit", "skipped", "it does not support 'edit'"),
    ]


def test_the_manual_shows_the_example_as_it_is():
    manual = (EXAMPLE.parents[1] / "docs" / "adding-a-harness.md").read_text()
    [python], [toml] = (re.findall(rf"```{language}\n(.*?)```", manual, re.DOTALL) for language in ("python", "toml"))

    assert python == (EXAMPLE / "pocket_adapter.py").read_text()
    assert toml in (EXAMPLE / "pyproject.toml").read_text()


@pytest.mark.parametrize(
    ("name", "distributions"),
    [("claude-code", [{"claude-code": POCKET}]), ("pocket", [{"pocket": POCKET}, {"pocket": "other:Pocket"}])],
)
def test_a_name_that_is_taken_is_refused(tmp_path, name, distributions):
    with installed(tmp_path, *distributions), pytest.raises(HarnessError, match=repr(name)) as refusal:
        list_adapters()

    assert refusal.value.code == "duplicate-adapter"


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("no_such_module:Other", "ModuleNotFoundError"),
        ("pocket_adapter:PocketParser", "not an Adapter"),
        (POCKET, "named 'other'"),
    ],
)
def test_an_entry_point_that_gives_no_adapter_of_its_name_is_an_error_for_that_name_alone(tmp_path, target, cause):
    with installed(tmp_path, {"other": target, "pocket": POCKET}):
        with pytest.raises(HarnessError, match=cause) as refusal:
            get_adapter("other")
        assert get_adapter("pocket").name == "pocket"

    assert refusal.value.code == "adapter-error"


def test_an_exception_in_planning_is_an_adapter_error(tmp_path):
    with installed(tmp_path, {"pocket": POCKET}):
        get_adapter("pocket").plan = lambda draft: 1 / 0
        with pytest.raises(HarnessError, match=r"pocket.*ZeroDivisionError") as refusal:
            build_command(RunSpec("pocket", "Go.", tmp_path))

    assert refusal.value.code == "adapter-error"
