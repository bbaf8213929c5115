import pytest

from harness import get_adapter, list_adapters
from harness.installation.doctor import doctor

pytestmark = pytest.mark.real


@pytest.mark.parametrize("name", [name for name in list_adapters() if get_adapter(name).package])
def test_doctor_sees_the_verified_version_with_nobody_signed_in(name, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))

    (found,) = doctor([name])

    assert found.version == found.verified_version, found.problem
    assert found.node_ok is not False
    assert found.signed_in is (False if get_adapter(name).login_check else None)
