"""A stand-in for a terminal interface, drawn like Claude Code's. It swallows the first Enter after each paste.

With `--ask`, a question that is not among its known screens opens as text is pasted.
"""

import os
import re
import sys
import termios
import time
import tty

RULE = "─" * 20


def draw(history, typed="", footer="idle"):
    box = [RULE, f"❯ {typed}", RULE, footer]  # noqa: RUF001
    os.write(1, ("\x1b[H\x1b[2J" + "\r\n".join([*history, *box])).encode())


def converse(history):
    while True:
        draw(history)
        keys = b""
        while not (paste := re.search(rb"\x1b\[200~(.*)\x1b\[201~", keys, re.DOTALL)):
            keys += os.read(0, 1 << 16)
        if history == ["--ask"]:
            os.write(1, b"\x1b[H\x1b[2JShall I?")
            assert os.read(0, 1) == b"n"
        draw(history, "pasted")
        assert os.read(0, 1) + os.read(0, 1) == b"\r\r"
        draw(history, footer="esc to interrupt")
        time.sleep(0.2)
        history.append(ascii(paste[1].decode()))


if __name__ == "__main__":
    tty.setraw(0, termios.TCSANOW)
    converse(sys.argv[1:2])
