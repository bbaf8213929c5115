"""The gateway of one job. Each call takes this path, on the server's thread:

    CLI ──> translate ──> admit ──> upstream ──> each chunk: translate, count, forward ──> settle
                            └─ past a cap: refused, and the job is stopped

A call is settled before its last bytes go out, so the CLI's next call is judged on the whole bill. A CLI that hangs up
cancels the call, which closes the upstream connection.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from harness.budget.budget import Budget
from harness.contract.endpoint import ModelApi
from harness.contract.script import HttpError
from harness.contract.spec import AgentOptions
from harness.gateway.account import Account, Call
from harness.model_apis import Api, Exchange, Overrides, api_named
from harness.model_apis.documents import decode
from harness.model_server.http import HttpRequest
from harness.model_server.server import ModelServer
from harness.model_server.upstream import Upstream, UpstreamError, UpstreamRequest
from harness.records.calls import CallLog, LoggedCall

# A connection can be used again only if its body is read to the end, but not every server ends it with the reply.
_LINGER_SECONDS = 1


class Gateway:
    """Serves from now until `close()`. The CLI needs its `url` and its `token`."""

    def __init__(
        self,
        upstream: Upstream,
        api: ModelApi | None,
        overrides: Overrides,
        options: AgentOptions,
        *,
        model: str,
        is_side_call: Callable[[Sequence[str]], bool],
    ) -> None:
        """With `api` None, the upstream speaks whichever the CLI does. `is_side_call` gets the tools on offer."""
        self.account = Account(Budget.capped_by(options), options)
        self.log: CallLog | None = None
        self.has_had_calls = False
        self._upstream, self._api, self._overrides = upstream, api_named(api) if api else None, overrides
        self._is_side_call, self._has_seen_tools = is_side_call, False
        self._server = ModelServer(
            "The gateway", model, self._answer, trusts_this_user=options.rehearse is not False, on_close=upstream.aclose
        )
        self.url, self.token = self._server.url, self._server.key

    def end_account(self) -> None:
        """A run or a turn is over."""
        self.account = self.account.successor()

    def close(self) -> None:
        self._server.close()

    async def _answer(self, api: Api, request: HttpRequest) -> None:
        body, upstream, overrides = await request.read(), self._api or api, self._overrides
        headers = api.forwarded_headers(request.headers) if upstream.name == api.name else {}
        while True:
            exchange = Exchange(api, upstream, request.path, request.query, body, overrides)
            if exchange.local_answer is not None:
                await request.reply(200, exchange.local_answer)
                return
            call = UpstreamRequest(upstream, exchange.upstream_target, headers, exchange.upstream_body)
            relay = _Relay(request, exchange, self._upstream, call)
            await (self._call_model(api, relay, overrides.omit) if exchange.is_call else relay.run())
            if exchange.refused_setting is None:
                return
            overrides = replace(overrides, omit=overrides.omit | {exchange.refused_setting})

    async def _call_model(self, api: Api, relay: _Relay, omitted: frozenset[str]) -> None:
        account, exchange = self.account, relay.exchange
        tools = list(api.tools(exchange.request))
        self.has_had_calls, self._has_seen_tools = True, self._has_seen_tools or bool(tools)
        call = Call(exchange.model, exchange.warnings)
        if refusal := account.admit(call):
            error = HttpError(400, f"harness has stopped this run: {refusal.message}")
            await relay.request.reply(error.status, api.error(error), {"x-should-retry": "false"})
            return

        def settle() -> None:
            if call.reply is not None:
                return
            # Judged only now, since a CLI may ask for a title before its first call with tools.
            is_aside = self._has_seen_tools and self._is_side_call(tools)
            call.is_side_call = is_aside or exchange.refused_setting is not None
            account.settle(call, exchange.reply)
            if exchange.reply.error is None:  # An error may only have quoted a setting. Now the blame is proved.
                self._overrides = replace(self._overrides, omit=self._overrides.omit | omitted)

        body = partial(decode, exchange.upstream_body)
        logged = self.log.begin(relay.call.api.name, relay.call.target, body) if self.log else None
        try:
            await relay.run(lambda: settle() if exchange.is_over else account.count(call, exchange.reply), logged)
        finally:
            settle()
            if logged:
                logged.end(call.spend, call.failure, is_side_call=call.is_side_call)


class _Relay:
    """Moves one exchange's bytes between the CLI and the upstream."""

    def __init__(self, request: HttpRequest, exchange: Exchange, upstream: Upstream, call: UpstreamRequest) -> None:
        self.request, self.exchange, self._upstream, self.call = request, exchange, upstream, call

    async def run(self, before_sending: Callable[[], object] = lambda: None, logged: LoggedCall | None = None) -> None:
        exchange, broken = self.exchange, None
        try:
            async with asyncio.timeout(None) as deadline, self._upstream.post(self.call) as reply:
                exchange.begin(reply.status, reply.headers)
                if logged:
                    logged.head(reply.status, reply.headers)
                async for chunk in reply.chunks:
                    if logged:
                        logged.data(chunk)
                    await self._send(exchange.feed(chunk), before_sending)
                    if exchange.is_aborted:
                        break
                    if exchange.is_over and deadline.when() is None:
                        deadline.reschedule(asyncio.get_running_loop().time() + _LINGER_SECONDS)
        except (UpstreamError, TimeoutError) as error:
            broken = str(error)
        await self._send(exchange.end(broken), before_sending)

    async def _send(self, data: bytes, before_sending: Callable[[], object]) -> None:
        before_sending()
        if self.exchange.refused_setting is None:  # Or else the call is made again, and the CLI hears only of that.
            if self.exchange.head and not self.request.has_begun_reply:
                self.request.begin_reply(*self.exchange.head)
            await self.request.write(data)
