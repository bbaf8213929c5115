import pytest


@pytest.fixture
def folder(workdir):
    """Where a skill named `review` goes, in a project."""
    (workdir / ".git").mkdir()
    return workdir.resolve() / "skills" / "review"
