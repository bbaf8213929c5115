import json

import pytest

from harness.contract.errors import HarnessError
from harness.contract.script import CallTool, HttpError, Say, Shell, Stall
from harness.rehearsal import load_script

ENTRIES = [
    {"shell": "ls"},
    {"tool": "Read"},
    {"text": "Now.", "tool": "Bash", "arguments": {"command": "ls"}},
    {"stall": 0.5},
    {"error": 401},
    {"error": 429, "message": "Slow down."},
    {"error": 429, "code": "slow_down", "headers": {"Retry-After": "26"}, "details": {"n": 1}, "in_stream": True},
    {"say": "Voi", "truncated": True},
    {"say": "Voilà."},
]
STEPS = [
    Shell("ls"),
    CallTool("Read"),
    CallTool("Bash", {"command": "ls"}, "Now."),
    Stall(0.5),
    HttpError(401),
    HttpError(429, "Slow down."),
    HttpError(429, code="slow_down", headers={"Retry-After": "26"}, details={"n": 1}, in_stream=True),
    Say("Voi", truncated=True),
    Say("Voilà."),
]


@pytest.mark.parametrize("document", [ENTRIES, {"version": 1, "steps": ENTRIES}])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_every_kind_of_step_loads_however_the_file_was_saved(tmp_path, document, encoding):
    path = tmp_path / "script.json"
    path.write_text(json.dumps(document, indent=2, ensure_ascii=False), encoding, newline="\r\n")
    assert load_script(path) == STEPS


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b'[{"say": "a"}\n{"say": "b"}]', "line 2: is not valid JSON"),
        (b'[{"say": "\xe9"}]', "not UTF-8"),
        (b'[{"stall": NaN}]', "NaN is not a number"),
        (b"[" * 200_000, "nested more than 100 deep"),
        (b"[]", "no steps"),
        (b'{"say": "a"}', "must be a list of steps"),
        (b'{"version": 2, "turns": []}', "version 2"),
        (b'{"steps": [{"say": "a"}], "model": "m"}', "unknown key 'model'"),
        (b'[{"say": "a"}, "b"]', "step 2 must be an object"),
        (b'[{"Say": "a"}]', "step 1 needs exactly one .*'Say'"),
        (b'[{"say": "a", "shell": "b"}]', "step 1 needs exactly one"),
        (b'[{"say": "a", "say": "b"}]', "'say' is repeated"),
        (b'[{"tool": "t", "args": {}}]', "step 1 has the unknown key 'args'"),
        (b'[{"tool": "t", "arguments": []}]', "step 1: 'arguments' must be an object"),
        (b'[{"shell": " "}]', "step 1: 'shell' must be a string that is not blank"),
        (b'[{"error": "401"}]', "step 1: 'error' must be an HTTP status .*, not \"401\""),
        (b'[{"error": 200}]', "from 400 to 599"),
        (b'[{"error": 429, "headers": {"Retry-After": 26}}]', "step 1: 'headers' must be .* ASCII text"),
        (b'[{"error": 429, "headers": {"A": "b\\r\\nC: d"}}]', "step 1: 'headers' must be"),
        (b'[{"say": "a", "truncated": "yes"}]', "step 1: 'truncated' must be true or false"),
        (b'[{"stall": true}]', "step 1: 'stall' must be a number"),
        (b'[{"stall": -1}]', "0 or more"),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) else None,
)
def test_a_fault_is_named(tmp_path, content, problem):
    path = tmp_path / "script.json"
    path.write_bytes(content)
    with pytest.raises(HarnessError, match=rf"script\.json.*{problem}") as refusal:
        load_script(path)
    assert refusal.value.code == "invalid-options"


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(HarnessError, match=r"absent\.json: cannot be read: No such file"):
        load_script(tmp_path / "absent.json")
