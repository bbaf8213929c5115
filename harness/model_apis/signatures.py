"""Keeping what a Chat server wants back in the client's own history, so that the gateway needs no memory.

Each of the other APIs has an opaque member that its clients return unchanged: `signature`, `encrypted_content` or
`thoughtSignature`. Ours is base64 of a mark and a JSON object, with any of these members:

    member      the name under which the server takes earlier reasoning
    reasoning   that reasoning, for a client that does not return it
    details     the message's `reasoning_details` (OpenRouter)
    calls       by call id, its `extra_content` (Gemini's thought signatures)
"""

from __future__ import annotations

import base64
from itertools import groupby

from harness.model_apis.documents import Json, decode, encode

_MARK = b"harness1:"  # A multiple of three bytes, so its base64 is the same whatever follows.
_PREFIX = base64.b64encode(_MARK).decode()
_TEXT_MEMBERS = {"reasoning.text": "text", "reasoning.summary": "summary"}


def pack(state: Json) -> str:
    return base64.b64encode(_MARK + encode(state)).decode()


def unpack(signature: str) -> Json | None:
    """None if another provider issued it."""
    if not signature.startswith(_PREFIX):
        return None
    # This takes both alphabets. Google's SDK returns the URL-safe one, whichever it was given.
    state: Json = decode(base64.urlsafe_b64decode(signature.removeprefix(_PREFIX) + "=="))
    return state


def join_details(fragments: list[Json]) -> list[Json]:
    """The `reasoning_details` of a stream, as a whole reply has them."""
    details = []
    for (kind, _), group in groupby(fragments, lambda fragment: (fragment.get("type"), fragment.get("index"))):
        run = list(group)
        if member := _TEXT_MEMBERS.get(str(kind)):
            given = {name: value for fragment in run for name, value in fragment.items() if value is not None}
            run = [given | {member: "".join(fragment.get(member) or "" for fragment in run)}]
        details += run
    return details
