import pytest

from harness.parsers import _framer, _sse
from harness.parsers._sse import SseReader


def read(stream, size, **options):
    reader = SseReader(**options)
    return [data for at in range(0, len(stream), size) for data in reader.feed(stream[at : at + size])]


@pytest.mark.parametrize("size", [1, 2, 3, 1000])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(
    ("stream", "events"),
    [
        (b"data: one\n\ndata:two\n\n", [b"one", b"two"]),
        (b"data: {\ndata:  1}\n\n", [b"{\n 1}"]),
        (b": alive\n\nevent: x\nid: 1\ndata: a: b\n: data: no\nretry: 5\n\n\n", [b"a: b"]),
        (b"data\n\ndata\ndata\n\ndatum: no\n\n", [b"", b"\n"]),
        (b"\xef\xbb\xbfdata: one\n\n\xef\xbb\xbfdata: no\n\n", [b"one"]),
        ("data: a\u2028b\x85c\x0bd\n\n".encode(), ["a\u2028b\x85c\x0bd".encode()]),
        (b"data: whole\n\ndata: cut short\n", [b"whole"]),
    ],
)
def test_any_split_of_a_stream_gives_the_same_events(stream, events, newline, size):
    assert read(stream.replace(b"\n", newline), size) == events


@pytest.mark.parametrize("long", [b"data: " + b"x" * 200 + b"\ndata: its end\n", b"data: some more\n" * 30])
def test_an_event_that_is_too_long_is_dropped_whole(monkeypatch, long):
    for module in (_framer, _sse):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 100)
    skips = []

    assert read(b"data: 1\n\n" + long + b"\ndata: 2\n\n", 7, on_skip=lambda: skips.append(1)) == [b"1", b"2"]
    assert skips == [1]
