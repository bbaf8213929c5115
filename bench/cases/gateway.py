"""Model calls through the gateway, beside the same calls on a direct connection."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from bench.figure import Figure
from bench.gateway_run import PASSED_THROUGH, TRANSLATED, gateway_run
from bench.model_client import first_byte, many_streams, slow_reader

_WORDS, _EVENT_BYTES = 100_000, 2000
_STREAMS = 200


def measure(folder: Path) -> Iterator[Figure]:
    yield _long_stream(folder)  # First, while this process has no freed memory to grow into.
    yield _first_byte(folder, "small call, passed through", 1.04, PASSED_THROUGH, 0)
    yield _first_byte(folder, "small call, translated", 1.04, TRANSLATED, 0)
    yield _first_byte(folder, "400 KB call, translated", 1.15, TRANSLATED, 400_000)
    yield _first_byte(folder, "400 KB call, translated and recorded", 1.15, TRANSLATED, 400_000, record=True)
    yield _many_streams(folder)


def _first_byte(folder: Path, what: str, at_most: float, api: str, body_bytes: int, *, record: bool = False) -> Figure:
    seen, _ = gateway_run(folder, first_byte, api, record=record, body_bytes=body_bytes, rounds=100)
    ours, direct, cpu = (seen[name] * 1000 for name in ("gateway", "direct", "cpu_seconds"))
    detail = f"{ours:.1f} ms; direct {direct:.1f} ms; {cpu:.1f} ms of CPU time a call"
    return Figure(f"Gateway, first byte: {what}", ours / direct, at_most, "x", detail)


def _long_stream(folder: Path) -> Figure:
    seen, _ = gateway_run(folder, slow_reader, TRANSLATED, words=_WORDS, padding=_EVENT_BYTES)
    ours, direct = seen["gateway"], seen["direct"]
    assert ours["intact"] == direct["intact"] == _WORDS
    ahead = f"{ours['most_words_ahead']:,} of {_WORDS:,} events ahead; direct {direct['most_words_ahead']:,}"
    what = f"Gateway, {_WORDS * _EVENT_BYTES / 1e6:.0f} MB stream to a slow reader: memory added"
    return Figure(what, ours["growth_bytes"] / 1e6, 20, " MB", f"the server got {ahead}")


def _many_streams(folder: Path) -> Figure:
    seen, _ = gateway_run(folder, many_streams, TRANSLATED, streams=_STREAMS, words=200)
    ours, direct = seen["gateway"], seen["direct"]
    detail = f"{ours['seconds']:.1f} s; direct {direct['seconds']:.1f} s"
    return Figure(f"Gateway, {_STREAMS} streams at once: not whole", _STREAMS - ours["whole"], 0, "", detail)
