"""Asking a model once: build the request, send it, and judge and price what comes back."""

import asyncio
import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from recloser.activities.models.completion import Completion, TooDeep
from recloser.activities.models.contract import Contract
from recloser.activities.models.endpoints import Endpoint, Endpoints
from recloser.activities.models.exchange import Exchange, exchange
from recloser.activities.models.live_text import LiveText
from recloser.activities.models.pricing.billing import bill
from recloser.activities.models.pricing.terms import Terms, terms_of
from recloser.activities.models.protocols import table
from recloser.activities.models.protocols.dialects import dialect_of
from recloser.activities.models.protocols.lessons import notebook, rejects_reasoning
from recloser.activities.models.protocols.messages import Conversation, words_of
from recloser.activities.models.protocols.request import Request
from recloser.breakers.base.budget import Cost
from recloser.breakers.base.faults import Fault, Outcome
from recloser.breakers.base.text import brief
from recloser.breakers.judging.errors.classifier import classify_reply
from recloser.breakers.judging.errors.exceptions import classify_exception
from recloser.breakers.spec.routes import Model
from recloser.breakers.spec.tool_choice import ToolChoice

# These may echo the request, and so name its parameters without refusing them.
_NOT_ABOUT_PARAMETERS = {"context_length", "content_filter", "throttled", "reply_too_large"}
_LONGEST_MODEL_NAME = 100
_REQUEST_IDS = ("x-request-id", "request-id", "x-amzn-requestid", "apim-request-id")
# More is kept than is shown, so that a secret at the edge is still recognised.
_EXCERPT, _QUOTABLE = 200, 2000
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+\n([!-~]([ -~]*[!-~])?)?", re.ASCII)
# A longer answer can take seconds to judge, which would stall every other activity's heartbeat.
_JUDGED_IN_PLACE = 20_000


@dataclass(frozen=True)
class Answer:
    value: Any = None
    fault: Fault | None = None
    cost: Cost | None = None  # None: unknown, so the reservation stands
    model: str | None = None
    answered: bool = False  # the model produced a completion, usable or not
    cut_off: bool = False  # the value is text that `max_tokens` ended
    # For the receipt, should the answer be rejected.
    request_id: str = ""
    excerpt: str = ""

    def with_evidence(self, fault: Fault) -> Fault:
        said = self.excerpt or ("" if self.value is None or self.answered else self.value)
        excerpt = brief(said, _EXCERPT) if fault.outcome is Outcome.NOOP else ""
        return fault.but(request_id=self.request_id, excerpt=excerpt)


class Models:
    """A worker's way to every model. `clients` maps providers to the user's async SDK clients."""

    def __init__(self, clients: Mapping[str, Any] | None = None) -> None:
        self._endpoints = Endpoints(clients or {})
        self._lessons = notebook()

    def terms(self, model: Model, contract: Contract) -> Terms:
        overhead = table.overhead(self._endpoints.protocol(model.provider), model, contract)
        tools = [tool.function for tool in contract.tools.values()]
        return terms_of(model, self._endpoints.url(model.provider), overhead, tools)

    def account(self, provider: str) -> str:
        return self._endpoints.account(provider)

    def prepare(self, models: Iterable[Model]) -> None:
        """Do the slow imports and set-up now, rather than within a first attempt's time."""
        for model in models:
            terms_of(model, self._endpoints.url(model.provider), 0)
            with suppress(Exception):  # the first attempt reports it, on its receipt
                self._endpoints.make(model.provider)

    async def ask(
        self,
        model: Model,
        contract: Contract,
        argument: Any,
        *,
        max_tokens: int,
        repair: str | None = None,
        plain: bool = False,
        tool_choice: str | Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        on_text: Callable[[str], object] | None = None,
        key: str | None = None,
    ) -> Answer:
        """Make at most one request. The caller ends a slow one by cancelling.

        `repair` is what was wrong with the last answer. `plain` leaves out the parameters that
        providers may refuse. `tool_choice` is in OpenAI's form, and the answer must obey it;
        `params` go over the model's own. `on_text` makes the request a stream, and gets the
        answer's text as it arrives, before it is judged; it must neither block nor raise.
        """
        try:
            endpoint = await self._endpoints.find(model.provider, key)
        except Exception as error:
            complaint = f"This worker cannot make a client for {model.provider}: {error}"
            endpoint = Fault.of("missing_key", brief(complaint))
        if isinstance(endpoint, Fault):
            return Answer(fault=endpoint, cost=Cost())
        url = self._endpoints.url(model.provider, endpoint)
        lessons = self._lessons(model, contract)
        try:
            model = model.for_call(params or {}, stream=on_text is not None)
            _check(headers := headers or {})
            choice = (
                None if tool_choice is None else ToolChoice.checked(tool_choice, contract.tools)
            )
            dialect = dialect_of(model, url, is_azure=endpoint.is_azure)
            dialect = replace(dialect, limit=lessons.limit or dialect.limit)
            sent = _choice_to_send(choice, model, contract)
            request = Request(model, contract, dialect, argument, max_tokens, sent, repair, plain)
            protocol = table.protocol_for(
                request, endpoint.protocol, was_sent_on=lessons.needs_responses
            )
            extras = {} if plain else protocol.extras(request)
            extras = {name: value for name, value in extras.items() if name not in lessons.refused}
            body, said = protocol.body(request)
            body |= extras | {"model": model.model} | ({"stream": True} if model.stream else {})
        except Exception as error:
            complaint = f"The request cannot be sent: {type(error).__name__}: {error}"
            return Answer(fault=Fault.of("bad_request", brief(complaint)), cost=Cost())

        live = LiveText(on_text) if on_text else None
        send = partial(endpoint.post, protocol.PATH, body, headers)
        reply = await exchange(send, model, max_tokens, live.update if live else None)
        completion = reply.reader.completion
        fault = _failure(reply, endpoint, words_of(said.messages))
        if fault is None and live:
            live.end(completion)
        if fault and fault.reason not in _NOT_ABOUT_PARAMETERS and (words := _error_text(reply)):
            is_sealed = said.has_state and rejects_reasoning(words)
            status = reply.status or 200
            if is_sealed or lessons.learn(model, status, words, protocol, body, extras):
                fault = Fault.of("schema_refused", fault.message)
        judge = partial(_answer, reply, fault, model, url, partial(_judged, contract, choice, said))
        is_long = completion.size > _JUDGED_IN_PLACE
        return _scrubbed(await asyncio.to_thread(judge) if is_long else judge(), reply, endpoint)

    async def close(self) -> None:
        """Close connections. The next `ask` opens new ones."""
        await self._endpoints.close()


def _check(headers: Mapping[str, str]) -> None:
    """The HTTP client's own complaint would look like a failed connection."""
    for name, value in headers.items():
        if not isinstance(value, str) or not _HEADER.fullmatch(f"{name}\n{value}"):
            raise ValueError(f"the header {name!r:.60} must be one line of ASCII text")


def _choice_to_send(
    choice: ToolChoice | None, model: Model, contract: Contract
) -> ToolChoice | None:
    """Providers reject a choice where there are no tools."""
    has_tools = contract.tools or model.params.get("tools")
    return (choice or ToolChoice.read(model.params.get("tool_choice"))) if has_tools else None


def _judged(
    contract: Contract, choice: ToolChoice | None, said: Conversation, completion: Completion
) -> tuple[Any, bool]:
    try:
        state = completion.state()
    except TooDeep:
        return Fault.of("malformed_reply", "The reply is nested too deeply"), False
    # Even with no reasoning of its own, a turn that continues some must be known as this model's.
    return contract.judge(
        completion, choice, said.stamp | state if state or said.has_state else None
    )


def _error_text(reply: Exchange) -> str | None:
    if reply.error_body is not None:
        return reply.error_body.decode(errors="replace")
    error = reply.reader.completion.error
    return error and error.encode(errors="replace").decode()


def _failure(reply: Exchange, endpoint: Endpoint, prompt: str) -> Fault | None:
    """Why there is no completion to judge, if there is none."""
    reader, completion = reply.reader, reply.reader.completion
    if reply.limit is not None:
        return reply.limit
    if (error := _error_text(reply)) is not None:
        # Before the classifier cuts it short, perhaps in the middle of the key.
        body = endpoint.scrub(error, placeholders=False)
        status = reply.status or 200
        return classify_reply(status, reply.headers, body, now=time.time(), prompt=prompt)
    if reply.exception is not None and reply.status is None:
        return classify_exception(reply.exception, now=time.time(), prompt=prompt, of_model=True)
    is_all_here = reader.finished or (completion.is_whole and not reader.is_stream)
    if reply.exception is not None and not is_all_here:
        cause = f"{type(reply.exception).__name__}: {reply.exception}".rstrip(": ")
        return Fault.of("stream_cut", f"The reply broke off ({cause})")
    if reader.fault is not None:
        return reader.fault
    if completion.is_damaged:
        return Fault.of("malformed_reply", "The answer's content is not text")
    # Gateways add an end marker to a stream that broke upstream, so it alone proves nothing.
    vouched = completion.closed and (completion.usage_is_final or not completion.tokens)
    in_pieces = reader.is_stream or (completion.tokens and not completion.is_whole)
    if in_pieces and not (completion.finish or vouched):
        return Fault.of("stream_cut", "The stream ended before the answer did")
    return None


def _answer(
    reply: Exchange,
    fault: Fault | None,
    model: Model,
    url: str,
    judge: Callable[[Completion], tuple[Any, bool]],
) -> Answer:
    completion = reply.reader.completion
    name = "".join(filter(str.isprintable, completion.model[:1000])).strip()
    cost = bill(reply, fault, model, url, name)
    value, cut_off = (fault, False) if fault else judge(completion)
    if isinstance(value, Fault):
        return Answer(None, value, cost, name, answered=value.outcome is Outcome.NOOP)
    return Answer(value, None, cost, name, answered=True, cut_off=cut_off)


def _scrubbed(answer: Answer, reply: Exchange, endpoint: Endpoint) -> Answer:
    fault = answer.fault and answer.fault.but(message=brief(endpoint.scrub(answer.fault.message)))
    name = endpoint.scrub(answer.model or "")[:_LONGEST_MODEL_NAME]
    completion = reply.reader.completion
    calls = (f" {call.name}({''.join(call.arguments)})" for call in completion.calls)
    said = "".join([*completion.text, *completion.refusal, *calls])
    request_id = next(filter(None, map(reply.headers.get, _REQUEST_IDS)), "")
    return replace(
        answer,
        fault=fault,
        model=name or None,
        request_id=brief(endpoint.scrub(request_id), _LONGEST_MODEL_NAME),
        excerpt=endpoint.scrub(said[:_QUOTABLE]),
    )
