"""A Chat request in the making, and what it takes to give the reply back in the client's terms."""

from __future__ import annotations

import hashlib
import re
import zlib
from collections.abc import Collection

from harness.contract.script import HttpError
from harness.model_apis.api import Api, Overrides
from harness.model_apis.documents import BadRequest, Json, string
from harness.model_apis.openai import is_openai_model
from harness.model_apis.openai_chat import output_limit_member
from harness.model_apis.pieces import CallStart, Piece, Start
from harness.model_apis.to_chat.messages import Messages

_MAX_NAME_CHARACTERS = 64
_MAX_WARNINGS = 100
# Up to this many tokens of thinking, that effort.
_EFFORTS = ((4095, "low"), (16383, "medium"))
_REFUSED_BY_NAME = (
    *("temperature", "top_p", "seed", "presence_penalty", "frequency_penalty", "parallel_tool_calls", "verbosity"),
    *("prompt_cache_key", "cache_control", "service_tier"),
)
# Settings that a call can do without, and the words in which a server refuses one. CLIs send these unasked, as suits
# their own provider's models.
_OPTIONAL_SETTINGS = {
    "reasoning_effort": r"reasoning.?effort|(reasoning|think(ing)?) (value|level)|not support (thinking|reasoning)",
    "max_tokens": r"\bmax_tokens\b",
    "max_completion_tokens": r"\bmax_(completion_)?tokens\b",
    "stop": r"""['"`]stop['"`]|: stop\b""",
    **{name: rf"\b{name.replace('_', '_?')}\b" for name in _REFUSED_BY_NAME},
}


class Translation:
    def __init__(self, client: Api, model: str, body: bytes) -> None:
        self.messages = Messages()
        self.warnings: list[str] = []
        self._client, self._model = client, model
        self._settings: Json = {}
        self._optional: list[str] = []
        self._tools: list[Json] = []
        self._chat_names: dict[str, str] = {}
        self._client_names: dict[str, str] = {}
        self._request_digest = f"{len(body)}:{zlib.crc32(body)}"
        self._reply_id = ""

    def finish(self, overrides: Overrides) -> Json:
        """The Chat request, without the settings that `overrides` omit. Their values are not applied here."""
        settings = self._settings
        if not self._tools:  # Servers refuse these when there are no tools.
            settings.pop("tool_choice", None)
            settings.pop("parallel_tool_calls", None)
        if is_openai_model(self._model):  # OpenAI routes calls with one key to one cache.
            settings.setdefault("prompt_cache_key", _digest("".join(self.messages.system)))
        else:
            settings.pop("prompt_cache_key", None)
            settings.pop("verbosity", None)
        if self._tools and self._model.startswith("anthropic/"):  # Behind a router, Claude caches only when asked.
            settings["cache_control"] = {"type": "ephemeral"}
        for name in sorted(settings.keys() & overrides.omit):
            del settings[name]
            self.warnings.append(f"The endpoint refuses the setting `{name}`, so it is left out.")
        the_users = {
            "temperature": overrides.temperature,
            output_limit_member(self._model): overrides.max_output_tokens,
        }
        self._optional = [name for name in _OPTIONAL_SETTINGS if name in settings and the_users.get(name) is None]
        tools = {"tools": self._tools} if self._tools else {}
        return {"model": self._model, "messages": self._finished_messages(), **tools, **settings}

    def setting_refused_by(self, error: HttpError) -> str | None:
        """The optional setting of this request that `error` blames, if any."""
        sent = self._optional if error.status in (400, 422) else ()
        return next((name for name in sent if re.search(_OPTIONAL_SETTINGS[name], error.message, re.IGNORECASE)), None)

    def set(self, **settings: object) -> None:
        """Set members of the request, apart from those that are None."""
        self._settings |= {name: value for name, value in settings.items() if value is not None}

    def set_output_limit(self, tokens: object) -> None:
        self.set(**{output_limit_member(self._model): tokens})

    def set_thinking_budget(self, tokens: int | None) -> None:
        """Chat has only levels of effort. No budget, or one that the model chooses, leaves the server's default."""
        if tokens is not None and tokens > 0:
            self.set(reasoning_effort=next((effort for most, effort in _EFFORTS if tokens <= most), "high"))

    def set_answer_schema(self, schema: Json | None, name: str = "answer", strict: bool | None = None) -> None:
        """As `Api.answer_schema` gives it."""
        if schema:
            described = {"name": name, "schema": schema} | ({"strict": True} if strict else {})
            self.set(response_format={"type": "json_schema", "json_schema": described})
        elif schema is not None:
            self.set(response_format={"type": "json_object"})

    def add_tool(self, name: str, description: object, schema: Json | None, strict: object = None) -> None:
        parameters = schema or {}
        if "properties" not in parameters and parameters.get("type", "object") == "object":
            parameters = parameters | {"type": "object", "properties": {}}  # Templates index it unchecked.
        function = {"name": self.chat_name(name), "description": string(description), "parameters": parameters}
        self._tools.append({"type": "function", "function": function | ({"strict": True} if strict else {})})

    def require_tool(self, name: str) -> None:
        """Make the model call that tool. Offering no other does it on every server; naming it does not."""
        self.keep_tools([name])
        self.set(tool_choice="required")

    def keep_tools(self, names: Collection[str]) -> None:
        kept = set(map(self.chat_name, names))
        self._tools = [tool for tool in self._tools if tool["function"]["name"] in kept]

    def add_call(self, id: object, name: str, arguments: str) -> None:
        self.messages.add_call(string(id), self.chat_name(name), arguments)

    def add_reasoning(self, text: object, signature: object) -> None:
        if not self.messages.add_reasoning(string(text), string(signature)):
            self.leave_out("reasoning that another provider signed")

    def chat_name(self, name: str) -> str:
        """A tool's name in the letters and the length that Chat servers take, and unlike any other's."""
        if name not in self._chat_names:
            plain = re.sub(r"[^A-Za-z0-9_-]", "_", name.replace(".", "__"))
            if len(plain) > _MAX_NAME_CHARACTERS or plain in self._client_names:
                suffix = f"_{_digest(name):.8}"
                plain = plain[: _MAX_NAME_CHARACTERS - len(suffix)] + suffix
            self._chat_names[name], self._client_names[plain] = plain, name
        return self._chat_names[name]

    def leave_out(self, what: str) -> str:
        """Warn that `what` cannot be carried over. Returns a note for the model, to stand where content was."""
        warning = f"Chat Completions has no place for {what:.100}, so the endpoint does not get it."
        if warning not in self.warnings and len(self.warnings) < _MAX_WARNINGS:
            self.warnings.append(warning)
        return f"[Left out: {what:.100}.]"

    def leave_out_others(self, settings: Json, known: Collection[str]) -> None:
        for name, value in settings.items():
            if name not in known and value:
                self.leave_out(f"the setting `{name}`")

    def refuse_stored(self, settings: Json, *names: str) -> None:
        """Without what the provider is meant to have stored, the model would answer another question."""
        for name in names:
            if settings.get(name):
                raise BadRequest(400, f"A Chat Completions endpoint stores nothing: send the content, not `{name}`.")

    def restore(self, piece: Piece) -> Piece:
        """A piece of the reply, with the client's own names for tools, and ids that the conversation does not have.

        Some servers repeat ids or give none, and clients then merge replies or drop calls. Ours follow from the
        request and the reply, so a replay has the same.
        """
        if isinstance(piece, Start):
            self._reply_id = _digest(self._request_digest + piece.id)
            return Start(self._reply_id, piece.model or self._model, piece.created)
        if isinstance(piece, CallStart):
            is_usable = piece.id and piece.id not in self.messages.call_ids
            id = piece.id if is_usable else f"{self._client.call_id_prefix}{self._reply_id}{piece.index}"
            self.messages.call_ids.add(id)
            return CallStart(piece.index, id, self._client_name(piece.name))
        return piece

    def _finished_messages(self) -> list[Json]:
        """DeepSeek refuses a message of its own without reasoning, even one for which it gave none."""
        messages = self.messages.finish()
        if re.match(r"deepseek-(v\d|chat|reasoner)", self._model):
            for message in messages:
                if message["role"] == "assistant" and "reasoning" not in message:
                    message.setdefault("reasoning_content", " ")
        return messages

    def _client_name(self, name: str) -> str:
        """Prompts name a tool without its namespace, so models call it that way too."""
        if name in self._client_names:
            return self._client_names[name]
        namespaced = [known for known in self._chat_names if known.endswith(f".{name}")]
        return namespaced[0] if len(namespaced) == 1 else name


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
