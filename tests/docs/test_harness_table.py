from harness.contract.capabilities import FEATURES
from tests.docs.harness_table import PAGE, TABLES, render


def test_the_page_is_what_the_adapters_declare():
    assert PAGE.read_text() == render(), "run `.venv/bin/python -m tests.docs.harness_table`"


def test_every_feature_has_a_column():
    assert sorted(feature for features in TABLES.values() for feature in features) == sorted(FEATURES)
