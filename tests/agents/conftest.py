import pytest

from harness import HarnessError


@pytest.fixture
def folder(tmp_path):
    """Writes files, given as text or bytes by their paths, into a folder named `writer`."""

    def write(files):
        root = tmp_path / "writer"
        root.mkdir(exist_ok=True)
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return root

    return write


@pytest.fixture
def refusal():
    """The message with which a call is refused."""

    def message(function, *arguments, **options):
        with pytest.raises(HarnessError) as caught:
            function(*arguments, **options)
        return caught.value.message

    return message
