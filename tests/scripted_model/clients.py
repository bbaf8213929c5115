"""A small client for each API, which reads a reply the way that API's documentation says to."""

import http.client
import json
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urlsplit

from harness.contract.usage import Spend


@dataclass
class Heard:
    pieces: list
    call: tuple | None  # id, name, arguments
    spend: Spend

    @property
    def text(self):
        return "".join(self.pieces)


def connect(model):
    return closing(http.client.HTTPConnection(urlsplit(model.url).netloc, timeout=60))


def send(model, path, body=None, headers=None, method="POST"):
    with connect(model) as connection:
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()


def events(stream):
    """Gemini ends a stream that fails with bare JSON."""
    lines = [line.removeprefix("data: ") for line in stream.split("\n") if line.startswith(("data: ", "{"))]
    return [json.loads(line) for line in lines if line != "[DONE]"]


class Client:
    def post(self, model, *, stream=False, tools=None, **extra):
        return send(model, self.path(stream), self.body(stream, tools or {}) | extra)

    def ask(self, model, *, stream=False, **options):
        status, text = self.post(model, stream=stream, **options)
        assert status == 200, text
        return self.read_stream(events(text)) if stream else self.read(json.loads(text))


class Anthropic(Client):
    name = "anthropic"

    def path(self, stream):
        return "/v1/messages?beta=true"

    def body(self, stream, tools):
        offered = [{"name": name, "input_schema": schema} for name, schema in tools.items()]
        return {"model": "m", "stream": stream, "tools": offered}

    def asking_for(self, schema):
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}

    def read(self, message):
        pieces = [block["text"] for block in message["content"] if block["type"] == "text"]
        calls = [(b["id"], b["name"], b["input"]) for b in message["content"] if b["type"] == "tool_use"]
        assert message["stop_reason"] == ("tool_use" if calls else "end_turn")
        return Heard(pieces, calls[0] if calls else None, self.spend(message["usage"]))

    def read_stream(self, events):
        start, *middle, ending, stop = events
        assert stop["type"] == "message_stop"
        deltas = [event["delta"] for event in middle if "delta" in event]
        call = None
        if ending["delta"]["stop_reason"] == "tool_use":
            block = [event["content_block"] for event in middle if "content_block" in event][-1]
            call = block["id"], block["name"], json.loads("".join(d.get("partial_json", "") for d in deltas))
        pieces = [delta["text"] for delta in deltas if "text" in delta]
        return Heard(pieces, call, self.spend(start["message"]["usage"] | ending["usage"]))

    def spend(self, usage):
        read, write = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
        thinking = usage["output_tokens_details"]["thinking_tokens"]
        return Spend(usage["input_tokens"] + read + write, usage["output_tokens"], read, write, thinking)


class Chat(Client):
    name = "openai-chat"

    def path(self, stream):
        return "/v1/chat/completions"

    def body(self, stream, tools):
        offered = [{"type": "function", "function": {"name": n, "parameters": s}} for n, s in tools.items()]
        return {"model": "m", "stream": stream, "tools": offered, "stream_options": {"include_usage": True}}

    def asking_for(self, schema):
        return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}

    def read(self, completion):
        [choice] = completion["choices"]
        return self.heard([choice["message"]], choice["finish_reason"], completion["usage"])

    def read_stream(self, events):
        *chunks, last = events
        choices = [chunk["choices"][0] for chunk in chunks]
        return self.heard([choice["delta"] for choice in choices], choices[-1]["finish_reason"], last["usage"])

    def heard(self, deltas, finish_reason, usage):
        call = None
        if finish_reason == "tool_calls":
            parts = [part for delta in deltas for part in delta.get("tool_calls", ())]
            arguments = json.loads("".join(part["function"]["arguments"] for part in parts))
            call = parts[0]["id"], parts[0]["function"]["name"], arguments
        pieces = [delta["content"] for delta in deltas if delta.get("content")]
        return Heard(pieces, call, _openai_spend(usage, "prompt_tokens", "completion_tokens"))


class Responses(Client):
    name = "openai-responses"

    def path(self, stream):
        return "/v1/responses"

    def body(self, stream, tools):
        offered = [{"type": "function", "name": name, "parameters": schema} for name, schema in tools.items()]
        return {"model": "m", "stream": stream, "tools": offered}

    def asking_for(self, schema):
        return {"text": {"format": {"type": "json_schema", "schema": schema}}}

    def read(self, response):
        pieces = [part["text"] for item in response["output"] for part in item.get("content", ())]
        item = response["output"][-1]
        call = (item["call_id"], item["name"], json.loads(item["arguments"])) if "call_id" in item else None
        return Heard(pieces, call, _openai_spend(response["usage"], "input_tokens", "output_tokens"))

    def read_stream(self, events):
        assert [event["sequence_number"] for event in events] == list(range(len(events)))
        assert (events[0]["type"], events[-1]["type"]) == ("response.created", "response.completed")
        heard = self.read(events[-1]["response"])
        heard.pieces = [event["delta"] for event in events if event["type"] == "response.output_text.delta"]
        if arguments := [e["delta"] for e in events if e["type"] == "response.function_call_arguments.delta"]:
            assert json.loads("".join(arguments)) == heard.call[2]
        return heard


class Gemini(Client):
    name = "gemini"

    def path(self, stream):
        return "/v1beta/models/m:" + ("streamGenerateContent?alt=sse" if stream else "generateContent")

    def body(self, stream, tools):
        offered = [{"name": name, "parametersJsonSchema": schema} for name, schema in tools.items()]
        return {"tools": [{"functionDeclarations": offered}]}

    def asking_for(self, schema):
        return {"generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": schema}}

    def read(self, response):
        return self.read_stream([response])

    def read_stream(self, events):
        assert events[-1]["candidates"][0]["finishReason"] == "STOP"
        parts = [part for event in events for part in event["candidates"][0]["content"]["parts"]]
        call = parts[-1].get("functionCall")
        usage = events[-1]["usageMetadata"]
        thoughts = usage["thoughtsTokenCount"]
        output = usage["candidatesTokenCount"] + thoughts
        assert usage["totalTokenCount"] == usage["promptTokenCount"] + output
        spend = Spend(usage["promptTokenCount"], output, usage["cachedContentTokenCount"], 0, thoughts)
        pieces = [part["text"] for part in parts if "text" in part]
        return Heard(pieces, call and (call["id"], call["name"], call["args"]), spend)


def _openai_spend(usage, input_key, output_key):
    assert usage["total_tokens"] == usage[input_key] + usage[output_key]
    cache = usage[f"{input_key}_details"]
    reasoning = usage[f"{output_key}_details"]["reasoning_tokens"]
    return Spend(usage[input_key], usage[output_key], cache["cached_tokens"], cache["cache_write_tokens"], reasoning)


ANTHROPIC, CHAT, RESPONSES, GEMINI = CLIENTS = Anthropic(), Chat(), Responses(), Gemini()
