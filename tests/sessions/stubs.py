"""A shell script that stands in for Claude Code's control protocol. Its output is written here, not recorded."""

from harness.sessions.spec import SessionSpec
from tests.support.agents import say

ACKNOWLEDGE = (
    """id=${line#*'"request_id":"'}; """
    """printf '{"type":"control_response","response":{"subtype":"success","request_id":"%s"}}\\n' "${id%%'"'*}\""""
)
ABORTED = say({"type": "result", "subtype": "error_during_execution", "is_error": True})


def ask(tool="Bash", request_id="ask-1", **input):
    request = {"subtype": "can_use_tool", "tool_name": tool, "input": input, "tool_use_id": "call-1"}
    return say({"type": "control_request", "request_id": request_id, "request": request})


def agent(stub, *turns, on_interrupt=f"{ACKNOWLEDGE}; {ABORTED}", on_answer=":", before=":"):
    """It runs one of `turns` for each prompt, and writes all that it is sent to `heard` in its workdir."""
    cases = "".join(f"{number}) {turn};; " for number, turn in enumerate(turns, 1))
    return stub.executable(
        before,
        "turn=0",
        "while IFS= read -r line; do",
        """printf '%s\\n' "$line" >> heard""",
        "case $line in",
        f"""*'"subtype":"interrupt"'*) {on_interrupt};;""",
        f"*control_request*) {ACKNOWLEDGE};;",
        f"*control_response*) {on_answer};;",
        f"*) turn=$((turn + 1)); case $turn in {cases} esac;;",
        "esac",
        "done",
    )


def spec_of(executable, workdir, **fields):
    return SessionSpec("claude-code", "rpc", workdir, **{"executable": executable, "timeout_seconds": 60} | fields)
