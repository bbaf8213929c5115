"""`pocket`: a very small coding agent, to stand in for the CLI that you want to add.

It takes its prompt on stdin, reads AGENTS.md, talks to the OpenAI Chat API at POCKET_URL, and prints JSON Lines.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TOOLS = [{"type": "function", "function": {"name": "shell", "parameters": PARAMETERS}}]


def report(**record):
    print(json.dumps(record), flush=True)


def ask(model, messages):
    body = json.dumps({"model": model, "messages": messages, "tools": TOOLS}).encode()
    headers = {"Authorization": f"Bearer {os.environ['POCKET_KEY']}", "Content-Type": "application/json"}
    try:
        with urlopen(Request(f"{os.environ['POCKET_URL']}/chat/completions", body, headers)) as response:
            reply = json.load(response)
    except HTTPError as error:
        report(type="error", status=error.code, message=json.load(error)["error"]["message"])
        sys.exit(1)
    report(type="usage", input=reply["usage"]["prompt_tokens"], output=reply["usage"]["completion_tokens"])
    if reply["choices"][0]["finish_reason"] == "length":
        report(type="error", message="The reply reached the maximum output token limit.")
        sys.exit(1)
    return reply["choices"][0]["message"]


def use_tool(call, *, approved):
    arguments = json.loads(call["function"]["arguments"])
    report(type="call", id=call["id"], arguments=arguments)
    output = subprocess.getoutput(arguments["command"]) if approved else "Not approved."
    report(type="output", id=call["id"], text=output, denied=not approved)
    return {"role": "tool", "tool_call_id": call["id"], "content": output}


def main():
    parser = argparse.ArgumentParser(prog="pocket")
    parser.add_argument("--version", action="version", version="1.0")
    parser.add_argument("--model", default="gpt-5.4")
    parser.add_argument("--yes", action="store_true", help="run the shell commands that the model asks for")
    options = parser.parse_args()
    rules = Path("AGENTS.md").read_text() if Path("AGENTS.md").exists() else ""
    messages = [{"role": "system", "content": rules}, {"role": "user", "content": sys.stdin.read()}]
    report(type="start", model=options.model)
    while (message := ask(options.model, messages)).get("tool_calls"):
        messages += [message, *(use_tool(call, approved=options.yes) for call in message["tool_calls"])]
    report(type="answer", text=message["content"])
