"""An agent that only calls its model: through the gateway and, to compare, directly. `bench.gateway_run` starts it.

Each public function is a measurement. It gets the two routes, and returns what it saw as JSON.
"""

from __future__ import annotations

import json
import os
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import psutil

from bench.chat_server import WAIT_SECONDS, Order

Json = dict[str, Any]

_PATHS = {"openai-chat": "/v1/chat/completions", "anthropic": "/v1/messages"}
_TOOL_OUTPUT = '    return some_value(argument, "text")\n' * 45
_STALLS = 3
_STILL_SECONDS = 0.3


class Route(NamedTuple):
    url: str
    api: str
    key: str = ""

    def connect(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection(urlsplit(self.url).netloc, timeout=WAIT_SECONDS))

    def body(self, order: Order, at_least_bytes: int = 0) -> bytes:
        """A conversation of tool calls with 2 KB results, which ends with `order`."""
        messages: list[Json] = [{"role": "user", "content": "Read the files."}]
        for number in range(at_least_bytes // len(json.dumps(self._turn("call_0"))) + 1):
            messages += self._turn(f"call_{number}")
        messages += [{"role": "assistant", "content": "I have."}, {"role": "user", "content": json.dumps(order)}]
        return json.dumps({"model": "words", "max_tokens": 1000, "stream": True, "messages": messages}).encode()

    def post(self, connection: HTTPConnection, body: bytes) -> HTTPResponse:
        headers = {"content-type": "application/json", "authorization": f"Bearer {self.key}"}
        connection.request("POST", _PATHS[self.api], body, headers)
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return response

    def words(self, response: HTTPResponse) -> Iterator[str]:
        for line in response:
            if line.startswith(b"data: {"):
                event = json.loads(line.removeprefix(b"data: "))
                for holder in event.get("choices", [event]):
                    delta = holder.get("delta", {})
                    if word := delta.get("content") or delta.get("text"):
                        yield word

    def _turn(self, id: str) -> list[Json]:
        arguments = {"file_path": "src/module.py"}
        if self.api == "anthropic":
            return [
                {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "Read", "input": arguments}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": _TOOL_OUTPUT}]},
            ]
        call = {"id": id, "type": "function", "function": {"name": "Read", "arguments": json.dumps(arguments)}}
        return [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": id, "content": _TOOL_OUTPUT},
        ]


def first_byte(routes: dict[str, Route], caller: psutil.Process, *, body_bytes: int, rounds: int) -> Json:
    """Median seconds to the first byte of the reply's body. The routes take turns, each on one kept connection."""
    order = Order("w", words=20, delay_seconds=0.1)
    bodies = {name: route.body(order, body_bytes) for name, route in routes.items()}

    def call(name: str, connection: HTTPConnection) -> float:
        began = time.perf_counter()
        response = routes[name].post(connection, bodies[name])
        response.peek(1)
        seconds = time.perf_counter() - began
        assert _is_whole(order, routes[name].words(response))
        return seconds

    with routes["gateway"].connect() as gateway, routes["direct"].connect() as direct:
        call("gateway", gateway), call("direct", direct)  # The first round connects, and fills caches.
        before = sum(caller.cpu_times()[:2])
        times = [(call("gateway", gateway), call("direct", direct)) for _ in range(rounds)]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    return {"gateway": ours, "direct": theirs, "cpu_seconds": (sum(caller.cpu_times()[:2]) - before) / rounds}


def slow_reader(routes: dict[str, Route], caller: psutil.Process, *, words: int, padding: int) -> Json:
    """One long stream, whose reader stops a few times until the server has stopped too."""

    def read(route: Route, order: Order) -> Json:
        before = peak = caller.memory_info().rss
        ahead = intact = 0
        with route.connect() as connection:
            for number, word in enumerate(route.words(route.post(connection, route.body(order)))):
                intact += word == order.word(number)
                if number % (order.words // _STALLS + 1) == 0:
                    ahead = max(ahead, _words_sent_once_still(routes["direct"], order) - number)
                if number % 1000 == 0:
                    peak = max(peak, caller.memory_info().rss)
        return {"intact": intact, "most_words_ahead": ahead, "growth_bytes": peak - before}

    read(routes["gateway"], Order("first", words=1))  # What a first call imports is no growth.
    return {name: read(route, Order(name[0], words, padding=padding)) for name, route in routes.items()}


def many_streams(routes: dict[str, Route], caller: psutil.Process, *, streams: int, words: int) -> Json:
    """Streams that are all open at once, each with words of its own."""
    orders = [Order(f"s{number}-", words, together=streams) for number in range(streams)]

    def read(route: Route, order: Order) -> bool:
        with route.connect() as connection:
            return _is_whole(order, route.words(route.post(connection, route.body(order))))

    def read_all(route: Route) -> Json:
        began = time.perf_counter()
        with ThreadPoolExecutor(streams) as pool:
            return {"whole": sum(pool.map(read, [route] * streams, orders)), "seconds": time.perf_counter() - began}

    return {name: read_all(route) for name, route in routes.items()}


def _is_whole(order: Order, words: Iterator[str]) -> bool:
    return list(words) == list(map(order.word, range(order.words)))


def _words_sent_once_still(server: Route, order: Order) -> int:
    with server.connect() as connection:
        earlier = None
        while True:
            connection.request("GET", f"/{order.name}")
            if (sent := int(connection.getresponse().read())) == earlier:
                return sent
            earlier = sent
            time.sleep(_STILL_SECONDS)


def _main(measurement: str, api: str, server_url: str, caller_pid: int, output: str, settings: Json) -> None:
    gateway = Route(os.environ["ANTHROPIC_BASE_URL"], api, os.environ["ANTHROPIC_API_KEY"])
    routes = {"gateway": gateway, "direct": Route(server_url, "openai-chat")}
    Path(output).write_text(json.dumps(globals()[measurement](routes, psutil.Process(caller_pid), **settings)))


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
