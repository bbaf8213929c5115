import sys

import pytest


@pytest.fixture(params=["subreaper", "tracking"])
def containment(request, monkeypatch):
    """Runs a test with the subreaper, and again with the fallback for systems that have none."""
    if request.param == "tracking":
        monkeypatch.setenv("HARNESS_CONTAINMENT", "tracking")
    elif sys.platform != "linux":
        pytest.skip("only Linux has subreapers")
    return request.param
