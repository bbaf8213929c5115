import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import Event, Failure, RunResult, Usage
from harness.cli.progress import Progress
from harness.cli.summary import format_cost, format_duration
from harness.cli.tables import print_table
from harness.cli.text import safe


def result(**fields):
    return RunResult(harness="h", run_id="r", exit_code=0, **fields)


def test_deltas_join_into_one_message(capfd):
    progress = Progress()
    for piece in ("Hel", "lo\r", "\nthere\r", "over"):
        progress.show(Event("text", text=piece, delta=True))
    progress.show(Event("tool_call", tool="odd", input={"n": 1}, subagent="helper"))
    progress.show(Event("tool_result", is_error=True))
    assert capfd.readouterr().err == 'Hello\nthere\\rover\n  ● odd {"n": 1}\n  ✗ failed\n'


@pytest.mark.parametrize(
    ("fields", "stdout", "said"),
    [
        ({"text": "No events."}, "No events.\n", "tokens unknown · cost unknown"),
        ({"text": "Here: [1]", "data": [1]}, "[\n  1\n]\n", "✓ ok"),
        ({"text": "Half", "failure": Failure("timeout", "Slow.")}, "", "Half\n\n✗ failed (timeout)  Slow.\n"),
        ({"denied_tools": ["Bash", "Bash"], "warnings": ["Odd."]}, "", "! Odd.\n! denied: Bash. "),
        (
            {"tokens_in": 0, "cost_usd": 0.0123, "cost_source": "estimated", "usage": Usage(partial=True)},
            "",
            "tokens 0 in, unknown out (partial) · $0.0123 (estimated, partial)",
        ),
    ],
)
def test_the_conclusion_says_what_is_known(capfd, fields, stdout, said):
    Progress().conclude(result(**fields))
    captured = capfd.readouterr()
    assert captured.out == stdout
    assert said in captured.err


def test_figures_are_rounded_without_becoming_false():
    assert [format_duration(s) for s in (0.04, 59.96, 61, 3725)] == ["0.0s", "1m 00s", "1m 01s", "1h 02m"]
    assert [format_cost(usd) for usd in (0, 0.00001, 1234.5)] == ["$0.00", "<$0.0001", "$1,234.50"]


@given(st.text(st.characters(categories=["Cc", "Cs", "Zl", "Zp"]) | st.sampled_from("\u202a\u202d\u202e\u2066\u2069")))
def test_safe_text_holds_no_control(text):
    assert safe(text).replace("\n", "").replace("\t", "").isprintable()


def test_safe_text_keeps_writing_of_every_kind():
    text = "naïve\t日本語 שלום 👩\u200d💻 C:\\new\n"
    assert safe(text) == text


def test_a_table_holds_only_text(capfd):
    print_table(["[b]name"], [["[red]x[/nothing] :smile: \x1b[2J"]])
    assert capfd.readouterr().out == "[b]name\n[red]x[/nothing] :smile: \\x1b[2J\n"
