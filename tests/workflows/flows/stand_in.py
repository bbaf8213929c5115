"""Stands in for Claude Code. Its output is written for the tests, not recorded.

It notes each prompt in `calls`, and answers `<PROMPT>` for $0.25. Words in the prompt make it do more:
`wait:FILE` waits for a file, `make:FILE` makes one, `need:FILE` fails without one, `spend` first reports a call of
$3, and `look` answers with the workdir's CLAUDE.md.
"""

import json
import os
import sys
import time

MODEL = "claude-sonnet-4-6"


def say(**record):
    print(json.dumps(record), flush=True)


def main():
    prompt = sys.stdin.read()
    answer, has_failed, cost = f"<{prompt}>", False, 0.25
    with open("calls", "a") as calls:
        calls.write(json.dumps({"prompt": prompt, "argv": sys.argv[1:]}) + "\n")
    say(type="system", subtype="init", session_id="session-1", model=MODEL)
    for verb, _, file in (word.rstrip(">").partition(":") for word in prompt.split()):
        if verb == "spend":
            usage, cost = {"input_tokens": 0, "output_tokens": 200_000}, 3
            say(type="assistant", message={"id": "1", "model": MODEL, "content": [], "usage": usage})
        elif verb == "make":
            open(file, "w").close()
        elif verb == "need":
            has_failed = not os.path.exists(file)
        elif verb == "look":
            with open("CLAUDE.md") as instructions:
                answer = instructions.read()
        deadline = time.monotonic() + 60
        while verb == "wait" and file and not os.path.exists(file) and time.monotonic() < deadline:
            time.sleep(0.01)
    usage = {MODEL: {"inputTokens": 100, "outputTokens": 20, "costUSD": cost}}
    data = {"structured_output": {"n": 1}} if "--json-schema" in sys.argv else {}
    say(type="result", subtype="success", is_error=has_failed, result=answer, modelUsage=usage, **data)


main()
