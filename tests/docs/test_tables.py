from pathlib import Path

import pytest

from harness.contract.capabilities import FEATURES
from harness.scope.modes import RULES
from harness.sessions.capabilities import SESSION_FEATURES
from tests.docs import backend_table, harness_table


@pytest.mark.parametrize("module", [harness_table, backend_table])
def test_the_page_is_what_the_code_declares(module):
    assert module.PAGE.read_text() == module.render(), f"run `.venv/bin/python -m {module.__name__}`"


@pytest.mark.parametrize(("module", "known"), [(harness_table, FEATURES), (backend_table, SESSION_FEATURES)])
def test_every_feature_has_a_column(module, known):
    assert sorted(feature for features in module.TABLES.values() for feature in features) == sorted(known)


def test_the_manual_has_the_table_of_modes():
    def listed(names):
        return ", ".join(f"`{name}`" for name in names)

    rows = [f"| {listed(rule.modes)} | {listed(rule.options)} | {rule.effect}s | {rule.reason} |" for rule in RULES]
    table = "\n".join(["| In | Options | harness | Because |", "|---|---|---|---|", *rows])

    assert f"\n\n{table}\n\n" in (Path(__file__).parents[2] / "docs/python.md").read_text(), table
