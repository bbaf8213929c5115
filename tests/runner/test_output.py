"""Whatever an agent prints passes without harm."""

import json
import subprocess
import sys

import pytest

from harness import run
from tests.support.agents import FINISH, START, message, result, say
from tests.support.processes import python_program

MEASURED_RUN = """
    import json, sys, harness
    result = harness.run(harness.RunSpec("claude-code", "Go.", sys.argv[2], executable=sys.argv[1]))
    peak = next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if line.startswith("VmHWM"))
    print(json.dumps(result.to_dict() | {"stdout": "", "peak": peak}))
"""


def measured_run(stub, workdir, *commands):
    if sys.platform != "linux":
        pytest.skip("reads the peak memory from /proc")
    with python_program(MEASURED_RUN, stub.executable(*commands), workdir, stdout=subprocess.PIPE) as program:
        return json.loads(program.communicate()[0])


def test_usage_on_the_last_line_of_500_megabytes(stub, workdir):
    line = json.dumps(message("x" * 5000))
    outcome = measured_run(stub, workdir, START, f"yes '{line}' | head -n 100000", FINISH)

    assert (outcome["ok"], outcome["tokens_in"], outcome["tokens_out"]) == (True, 100, 20)
    assert outcome["stdout_bytes"] > 500_000_000 and outcome["stdout_truncated"]
    assert outcome["peak"] < 80_000_000


def test_line_of_200_megabytes_is_skipped_with_a_warning(stub, workdir):
    outcome = measured_run(stub, workdir, START, "head -c 200000000 /dev/zero", "echo", FINISH)

    assert (outcome["ok"], outcome["text"]) == (True, "Done.")
    assert outcome["warnings"] == ["skipped a line of output longer than 32 MiB"]
    assert outcome["peak"] < 80_000_000


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        (json.dumps(result("a\u2028b\x85c"), ensure_ascii=False).encode(), "a\u2028b\x85c"),
        (json.dumps(result("aXb")).encode().replace(b"X", b"\xff"), "a\ufffdb"),
        (json.dumps(result("cut \ud83d")).encode(), "cut ?"),
        (b"\x1b[2Kupdate available " + json.dumps(result()).encode() + b" bye\r", "Done."),
        (b"\xef\xbb\xbf" + json.dumps(result(cost=float("nan"))).encode(), "Done."),
    ],
    ids=["line separators", "invalid UTF-8", "half a surrogate pair", "noise around it", "BOM and NaN"],
)
def test_awkward_closing_record(line, answer, stub, tmp_path):
    noise = b"\n".join([b"banner", b"", b"[1, 2]", b"42", b'{"type": "new"}', b'{"torn', b'{"a":' * 5000, b"\xfe\xff"])
    (tmp_path / "output").write_bytes(noise + b"\n" + line)
    outcome = run(stub.spec(START, f"cat {tmp_path / 'output'}"))

    assert (outcome.ok, outcome.text, outcome.tokens_in, outcome.parse_error) == (True, answer, 100, None)


def test_parser_sees_the_whole_stream_whatever_is_kept(stub):
    outcome = run(stub.spec(START, FINISH, max_output_bytes=0))

    assert (outcome.ok, outcome.stdout, outcome.stdout_truncated) == (True, "", True)


def test_noise_and_unknown_records_are_kept_as_events(stub):
    events = []
    run(stub.spec("echo banner", START, say({"type": "novel", "x": 1}), FINISH, on_event=events.append))

    others = [(event.type, event.text, event.raw) for event in events if event.kind == "other"]
    assert others == [(None, "banner", None), ("novel", None, {"type": "novel", "x": 1})]
