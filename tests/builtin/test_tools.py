import os
import sys

import pytest

from harness.builtin.errors import ToolError
from harness.builtin.tools import MAX_OUTPUT_CHARACTERS
from tests.builtin.support import error_of, use


@pytest.fixture
def tools(toolbox, workdir):
    for name, text in {"b.py": "\ufeffone\r\ntwo\r\n", "a/deep.py": "Two", "node_modules/x.js": "two"}.items():
        (workdir / name).parent.mkdir(exist_ok=True)
        (workdir / name).write_bytes(text.encode())
    return toolbox()


def test_listing_puts_shallow_files_first_and_skips_clutter_unless_asked(tools):
    assert use(tools, "list_files") == "b.py\na/deep.py"
    assert use(tools, "list_files", path="./node_modules/") == "node_modules/x.js"


def test_searching_a_folder_or_a_file(tools):
    assert use(tools, "search_code", pattern="(?i)^two$") == "b.py:2: two\na/deep.py:1: Two"
    assert use(tools, "search_code", pattern="^one", path="b.py") == "b.py:1: one"
    assert "unclosed group" in error_of(tools, "search_code", pattern="(")


def test_reading_numbers_lines_and_is_noted_only_if_it_worked(tools):
    assert use(tools, "read_file", path="./b.py") == "1\tone\n2\ttwo"
    assert use(tools, "read_file", path="b.py", start_line=2) == "2\ttwo"
    assert "only 1 lines" in error_of(tools, "read_file", path="a/deep.py", start_line=2)
    assert tools.files_read == {"b.py"}


@pytest.mark.parametrize(
    ("name", "arguments", "complaint"),
    [
        ("shell", "{}", "no tool 'shell'"),
        ("read_file", "{", "Invalid JSON"),
        ("read_file", "[" * 5000, "Invalid JSON"),
        ("read_file", '{"path": "\\ud800"}', "Invalid JSON"),
        ("read_file", "[]", "arguments"),
        ("read_file", "{}", "path: Field required"),
        ("read_file", '{"path": 1}', "path"),
        ("read_file", '{"path": "b.py", "start_line": true}', "start_line"),
        ("read_file", '{"path": "b.py", "start_line": 0}', "start_line"),
        ("list_files", '{"follow": true}', "follow"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_call_is_explained(tools, name, arguments, complaint):
    with pytest.raises(ToolError, match=complaint):
        tools.run(name, arguments)


def test_patterns_that_would_never_end_do(tools, workdir):
    (workdir / "long").write_text("a" * 1000 + "!")

    assert use(tools, "search_code", pattern="^(a+)+$") == "No matches."
    assert "limit" in error_of(tools, "search_code", pattern="((a{999}){999}){999}")


def test_output_is_limited_and_says_so(tools, workdir):
    (workdir / "long").write_text("x" * 50_000 + "\n" + "line\n" * 20_000)

    for output in use(tools, "read_file", path="long"), use(tools, "search_code", pattern="x|line"):
        assert len(output) <= MAX_OUTPUT_CHARACTERS
        assert "[The line is cut here.]\n" in output
        assert output.splitlines()[-1].startswith("[There is more.")


def test_time_is_limited_even_while_nothing_is_found(tools, monkeypatch):
    monkeypatch.setattr("harness.builtin.tools.MAX_SECONDS", -1)

    assert use(tools, "search_code", pattern="absent").startswith("[Stopped after")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that takes any bytes for a name")
def test_a_name_that_is_not_utf8_can_be_listed(toolbox, workdir):
    (workdir / os.fsdecode(b"caf\xe9")).touch()

    assert use(toolbox(), "list_files") == "caf?"
