"""The loop of a coding agent, in Anthropic's API, for a stub CLI to run. It says nothing, and retries for a minute."""

import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(messages):
    tools = [{"name": "Bash", "input_schema": {"type": "object"}}]
    settings = {"model": "the-clis-own", "max_tokens": 4096, "output_config": {"effort": "high"}}
    body = json.dumps({**settings, "tools": tools, "messages": messages}).encode()
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
    request = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body, headers)
    for _ in range(1200):
        try:
            return json.load(OPENER.open(request, timeout=60))["content"]
        except urllib.error.HTTPError as error:
            print(error.read().decode(), file=sys.stderr)
            if error.code == 400:
                sys.exit(1)
            time.sleep(0.05)
    sys.exit(1)


def main():
    messages = [{"role": "user", "content": "Go."}]
    while (content := ask(messages))[-1]["type"] == "tool_use":
        done = subprocess.run(content[-1]["input"]["command"], shell=True, capture_output=True, text=True, timeout=60)
        answer = {"type": "tool_result", "tool_use_id": content[-1]["id"], "content": done.stdout}
        messages += [{"role": "assistant", "content": content}, {"role": "user", "content": [answer]}]


main()
