"""A stand-in for an agent that speaks ACP. A prompt is a JSON list of what to send before the turn ends.

It answers each turn with the replies that its own requests got, in JSON.
"""

import json
import os
import sys

OFFER = {
    "configOptions": [
        {
            "id": "m",
            "category": "model",
            "currentValue": "small",
            "options": [{"group": "all", "options": [{"value": "small"}, {"value": "large"}]}],
        }
    ]
}


def send(**frame):
    print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)


def say(session, words, kind="agent_message_chunk"):
    update = {"sessionUpdate": kind, "content": {"type": "text", "text": words}}
    send(method="session/update", params={"sessionId": session, "update": update})


def result_of(method, params):
    match method:
        case "initialize":
            return {"protocolVersion": int(os.environ.get("PROTOCOL_VERSION", 1))}
        case "session/new":
            return {"sessionId": "new", **OFFER}
        case "session/load" if params["sessionId"] == "stored":
            say("stored", "Hello.", "user_message_chunk")
            say("stored", "Wel")
            say("stored", "come.")
        case "session/prompt":
            replies = []
            for frame in json.loads(params["prompt"][0]["text"]):
                send(**frame)
                if "id" in frame:
                    replies.append(json.loads(input()))
            say(params["sessionId"], json.dumps(replies))
            return {"stopReason": "end_turn"}
    return None


for line in sys.stdin:
    request = json.loads(line)
    with open("heard", "a") as heard:
        heard.write(line)
    if "id" in request:
        send(id=request["id"], result=result_of(request["method"], request["params"]))
