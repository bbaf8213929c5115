"""A program that was written against a release keeps working, so the public surface may only grow."""

import pytest

from tests.contract import surface


@pytest.fixture(scope="module")
def current():
    return surface.current()


def test_nothing_public_has_changed_or_gone(current):
    assert sorted(surface.pinned() - current) == [], "this would break users' programs"


def test_nothing_has_become_public_by_accident(current):
    assert sorted(current - surface.pinned()) == [], "if it is meant, run `.venv/bin/python -m tests.contract.surface`"
