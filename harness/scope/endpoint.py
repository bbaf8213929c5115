"""A job's way to its model: the gateway, what is behind it, and the CLI's setup for it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack

from harness.adapters._registry import get_adapter
from harness.contract.checks import invalid
from harness.contract.endpoint import Endpoint
from harness.contract.errors import HarnessError
from harness.contract.spec import AgentOptions
from harness.gateway.gateway import Gateway
from harness.gateway.providers import read_key, reports_cost, resolve_endpoint
from harness.model_apis import Overrides
from harness.model_server.upstream import Upstream
from harness.scope.cli_setup import CliSetup, check_can_be_set_up
from harness.scope.planning import requested_model
from harness.scope.schema import AnswerSchema
from harness.scope.scripts import default_script, in_words_of, script_of
from harness.scripted_model.scripted_model import ScriptedUpstream

_SHORTEST_KEY = 12
"""Anything shorter is a stand-in, such as "none", which other variables may hold by chance."""


class AgentEndpoint:
    """Behind the gateway is the spec's endpoint, or in a rehearsal the scripted model, speaking that endpoint's API."""

    gateway: Gateway
    setup: CliSetup

    def __init__(self, harness: str, options: AgentOptions, stand_in: Upstream | None) -> None:
        """Refuses what cannot be honoured, and starts nothing. `stand_in` answers in place of either model."""
        self._adapter = adapter = get_adapter(harness)
        check_can_be_set_up(adapter, options)
        self._options, self._upstream = options, stand_in
        given, is_real = options.endpoint, options.rehearse is False
        self._endpoint = None if given is None else resolve_endpoint(given, harness, adapter.model_apis)
        if (model := requested_model(options) or (None if is_real else adapter.rehearsal_model)) is None:
            invalid("model", "an endpoint needs one. Give the id that the endpoint has for it.")
        self.model = model
        self.reports_cost = self._endpoint is not None and reports_cost(self._endpoint)
        self._key: str | None = None
        if self._endpoint and is_real:  # A stand-in needs no key, but one that is set must still be withheld.
            self._key = os.getenv(self._endpoint.key_env or "") if stand_in else read_key(self._endpoint, options.env)
        self.scripted: ScriptedUpstream | None = None
        if stand_in is None and not is_real:
            script = in_words_of(adapter, script_of(adapter, options))
            self.scripted = self._upstream = ScriptedUpstream(
                script, lambda request: adapter.is_side_call(request.tools, request.text)
            )

    def start(self, resources: ExitStack) -> None:
        """Start the gateway, which `resources` will close. This may take a moment."""
        endpoint, adapter = self._endpoint, self._adapter
        api = endpoint.api if endpoint else None
        try:
            self.gateway = gateway = Gateway(
                self._upstream or self._remote(),
                api,
                _overrides(endpoint, self.model),
                self._options,
                model=self.model,
                is_side_call=lambda tools: adapter.is_side_call(tools, ""),
            )
        except OSError as error:
            raise HarnessError("launch-failed", f"cannot start the gateway: {error}") from None
        resources.callback(gateway.close)
        self.setup = CliSetup(adapter, self._options, url=gateway.url, key=gateway.token, model=self.model, api=api)

    def agent_environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env`, without the key under any name. Where the CLI takes its own from that variable, that is the token."""
        key, token = self._key or "", self.gateway.token
        variable = self._endpoint and self._endpoint.key_env

        def holds_key(name: str, value: str) -> bool:
            return (name == variable and value != token) or (len(key) >= _SHORTEST_KEY and key in value)

        return self.setup.finish_environment({name: value for name, value in env.items() if not holds_key(name, value)})

    def answer_next(self, schema: AnswerSchema | None, has_schema_tool: bool) -> None:
        """Script the default answer for a session's next turn, made to fit that turn's schema."""
        assert self.scripted is not None
        script = default_script(schema, self._adapter.schema_tool if has_schema_tool else None)
        self.scripted.extend(in_words_of(self._adapter, script))

    def _remote(self) -> Upstream:
        from harness.gateway.remote import RemoteEndpoint

        assert self._endpoint is not None
        return RemoteEndpoint(self._endpoint, self._key)


def _overrides(endpoint: Endpoint | None, model: str) -> Overrides:
    if endpoint is None:
        return Overrides()
    return Overrides(model if endpoint.pin_model else None, endpoint.max_output_tokens, endpoint.temperature)
