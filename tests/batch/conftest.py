import pytest

from tests.batch.support import Calls


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def calls(tmp_path):
    return Calls(tmp_path / "calls")
