"""The marked block of instructions at the top of a leased file. Bytes in, bytes out."""

from codecs import BOM_UTF8

# A shorter line, such as a heading or a code fence, could be anyone's.
TELLING_LINE_BYTES = 16


class Block:
    def __init__(self, mark: str, text: str) -> None:
        self._begin = f"<!-- harness {mark}: instructions for this run, removed when it ends -->".encode()
        self._end = f"<!-- harness {mark}: end -->".encode()
        self._text = text.encode(errors="surrogateescape")

    def prepend_to(self, original: bytes) -> bytes:
        """The block, after any BOM and with the file's own line ending, so that editors keep both."""
        bom = BOM_UTF8 if original.startswith(BOM_UTF8) else b""
        newline = b"\r\n" if original.partition(b"\n")[0].endswith(b"\r") else b"\n"
        return bom + self._render(newline) + original.removeprefix(bom)

    def remove_from(self, content: bytes) -> bytes | None:
        """`content` without the block, wherever it now is; None unless it is intact."""
        for newline in (b"\n", b"\r\n"):
            before, block, after = content.partition(self._render(newline))
            if block:
                return before + after
        return None

    def has_marker_in(self, content: bytes, original: bytes = b"") -> bool:
        return any(content.count(marker) > original.count(marker) for marker in (self._begin, self._end))

    def has_trace_in(self, content: bytes, original: bytes) -> bool:
        """Whether `content` has a marker, or a line of the instructions, that `original` does not have."""
        ours = _lines(self._text)
        telling = {line for line in ours if len(line) >= TELLING_LINE_BYTES} or ours
        return self.has_marker_in(content, original) or bool(telling & _lines(content) - _lines(original))

    def _render(self, newline: bytes) -> bytes:
        return newline.join([self._begin, *self._text.splitlines(), self._end, b""])


def _lines(content: bytes) -> set[bytes]:
    return {line.strip() for line in content.removeprefix(BOM_UTF8).splitlines()} - {b""}
