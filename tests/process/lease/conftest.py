import os

import pytest

from tests.process.lease.support import Site


@pytest.fixture
def site(tmp_path, monkeypatch):
    # Only a real power cut could tell the difference, and thousands of flushes take minutes.
    monkeypatch.setattr(os, "fsync", lambda fd: None)
    return Site(tmp_path)
