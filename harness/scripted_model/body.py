"""Reading a request's JSON body, however it is framed and compressed, within a size limit."""

from __future__ import annotations

import gzip
import io
import json
import zlib
from collections.abc import Mapping

from harness.scripted_model.exchange import BadRequest, Json

MAX_BODY_BYTES = 64 * 2**20  # Twice what the Anthropic API takes.
_MAX_LINE_BYTES = 4096


def read_json(stream: io.BufferedIOBase, headers: Mapping[str, str]) -> Json:
    try:
        if headers.get("transfer-encoding", "").lower() == "chunked":
            data = _read_chunks(stream)
        else:
            data = stream.read(_allowed(int(headers.get("content-length", 0))))
        body = json.loads(_decompress(data, headers.get("content-encoding", "identity").lower()))
    except (ValueError, RecursionError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise BadRequest(400, f"The request body cannot be read as JSON: {error}") from error
    if not isinstance(body, dict):
        raise BadRequest(400, "The request body must be a JSON object.")
    return body


def _read_chunks(stream: io.BufferedIOBase) -> bytes:
    data = bytearray()
    while size := _allowed(int(stream.readline(_MAX_LINE_BYTES).partition(b";")[0], 16), len(data)):
        data += stream.read(size)
        stream.readline(_MAX_LINE_BYTES)
    while stream.readline(_MAX_LINE_BYTES).strip():  # Trailers, up to a blank line.
        pass
    return bytes(data)


def _decompress(data: bytes, encoding: str) -> bytes:
    if encoding == "gzip":
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BODY_BYTES + 1)
        _allowed(len(data))
    elif encoding != "identity":
        raise BadRequest(415, f"Content-Encoding {encoding} is not supported; use gzip or none.")
    return data


def _allowed(size: int, already_read: int = 0) -> int:
    if size < 0:
        raise ValueError("its length is negative")
    if already_read + size > MAX_BODY_BYTES:
        raise BadRequest(413, f"The request body is over the limit of {MAX_BODY_BYTES // 2**20} MiB.")
    return size
