"""The routes of one covered call: the activity as it is, or with a model swapped in."""

import logging
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from pydantic_core import to_json
from temporalio.exceptions import ApplicationError

from recloser.activities.covers.runtime import ModelRuntime
from recloser.activities.frameworks import ModelCall
from recloser.activities.models import Answer, Contract, Terms
from recloser.activities.models.pricing import prices
from recloser.activities.models.pricing.service import Service
from recloser.activities.models.pricing.terms import terms_of
from recloser.activities.relay.pool import run_in_pool
from recloser.activities.relay.routes import Job
from recloser.breakers.base.budget import Budget, Cost
from recloser.breakers.base.faults import Fault
from recloser.breakers.base.reply import Reply
from recloser.breakers.call.plan import AttemptRequest, RoutePlan
from recloser.breakers.call.state import Fitted
from recloser.breakers.spec.covers import price_of
from recloser.breakers.spec.routes import Model

logger = logging.getLogger("recloser")

# What a request with no `max_tokens` reserves, and under a budget is held to.
_USUAL_TOKENS, _MODEST_TOKENS = 8192, 1024
# What providers add to a request, such as the words that introduce tools.
_OVERHEAD = 600
_ATTACHMENT = re.compile(r"(?<![\w+/-])[\w+/-]{2000,}", re.ASCII)
_ANY_TURN = Contract(instructions=None, output=Reply, tools=(), allow_cut_off=True)
# If no model does better, the framework gets such a reply: it has its own ways with them.
_FRAMEWORKS_BUSINESS = ("refusal", "bad_tool_call")


@cache
def warn_once(message: str) -> None:
    logger.warning(message)


class CoveredRoute:
    def __init__(self, name: str, timeout: float) -> None:
        self.plan = RoutePlan(name=name, activity=name, timeout=timeout, is_unbounded=True)
        self.argument = Fitted()
        # Of the latest attempt: what it raised, or a rejected value that may be handed over.
        self.error: BaseException | None = None
        self.last_resort: Any = None

    def current_plan(self) -> RoutePlan:
        return self.plan

    def arguments(self, given: Sequence[Any]) -> Sequence[Any]:
        return given

    async def run(self, job: Job) -> Answer:
        executor = job.input.executor
        if executor is None or isinstance(executor, ThreadPoolExecutor):
            value = await job.execute(job.input)
        else:
            value = await run_in_pool(job.input, job.execute, job.running)
        return Answer(value, cost=job.running.charged or Cost())

    def unrecovered(self, message: str) -> BaseException:
        """The error for a call that failed with none of the activity's own."""
        return ApplicationError(message, type="Unrecovered")


class Prompt:
    """All that a model call sends, as text, with its attachments only counted."""

    def __init__(self, call: ModelCall) -> None:
        sent = to_json(call.prompt, fallback=str, bytes_mode="base64").decode()
        self.text, self.attachments = _ATTACHMENT.subn("", sent)
        self.size = len(self.text.encode())


class FrameworkRoute(CoveredRoute):
    def __init__(
        self,
        name: str,
        timeout: float,
        call: ModelCall,
        prompt: Prompt,
        runtime: ModelRuntime,
        room: Budget,
    ) -> None:
        """`room` is the dollars and tokens that an attempt should keep within, if there are any."""
        super().__init__(name, timeout)
        self._call, self._runtime = call, runtime
        self._model, terms = _listed(call.listed_as(name), price_of(runtime.cover, name))
        size = prompt.size + prompt.attachments * terms.image_tokens
        self._has_budget = (room.usd, room.tokens) != (None, None)
        # A framework's own settings may ask for a cache.
        self.argument = Fitted(input_bytes=size, is_unbounded=call.is_tied, caches=True)
        self.plan = self.plan.but(
            max_tokens=call.max_tokens or _tokens_within(room, size + _OVERHEAD, terms.price),
            is_elastic=call.max_tokens is None and call.TAKES_MAX_TOKENS,
            is_unbounded=terms.is_unbounded or not call.TAKES_MAX_TOKENS,
            price=terms.price,
            tiers=() if call.is_tied else terms.tiers,
            overhead=_OVERHEAD,
        )

    async def run(self, job: Job) -> Answer:
        call, limit = self._call, self._max_tokens(job.request)
        args = [call.argument(self.plan.name, limit), *job.input.args[1:]]
        try:
            with call.without_retries():
                value = await job.execute(replace(job.input, args=args))
        except Exception:
            if call.RETRIES:
                warn_once(f"{self._runtime.spec.name}: the SDK may retry by itself; {call.RETRIES}")
            raise
        try:
            completion = call.read(value)
        except Exception as error:
            name, kind = self._runtime.spec.name, type(error).__name__
            warn_once(f"{name}: replies go unjudged, since their shape is unknown ({kind})")
            return Answer(value, answered=True)
        usage = prices.read_usage(completion.usage, has_output=False)
        cost = prices.cost(usage, Service(), self._model, "", completion.model) if usage else None
        reply, is_cut_off = _ANY_TURN.judge(completion)
        if limit and (is_cut_off or (usage and usage.output_tokens >= limit)):
            advice = "set max_tokens in the agent's settings, or raise the budget"
            reply = Fault.of("cut_off", f"A budget held the answer to {limit} tokens; {advice}")
        if isinstance(reply, Fault) and reply.code in _FRAMEWORKS_BUSINESS:
            self.last_resort = value
        fault = reply if isinstance(reply, Fault) else await self._runtime.rejects(reply)
        return Answer(value, fault, cost, answered=True, cut_off=is_cut_off)

    def _max_tokens(self, request: AttemptRequest) -> int | None:
        """A request that sets no limit on its answer gets one only where tokens are rationed."""
        if not self.plan.is_elastic:
            return None
        limits = self._runtime.links.limits.over(request, self.plan)
        if self._has_budget or any(each.unit != "requests" for each in limits):
            return request.most_tokens or self.plan.max_tokens
        return None

    def unrecovered(self, message: str) -> BaseException:
        return self._call.error(self.plan.name, message) or super().unrecovered(message)


@lru_cache(maxsize=256)
def _listed(name: str, price: tuple[float, float] | None) -> tuple[Model, Terms]:
    model = Model(name, price=price)
    return model, terms_of(model, "", _OVERHEAD)


def _tokens_within(room: Budget, tokens_in: int, price: tuple[float, float] | None) -> int:
    fit: list[float] = [_USUAL_TOKENS]
    if room.tokens is not None:
        fit.append(room.tokens - tokens_in)
    if room.usd is not None and price and price[1]:
        fit.append((room.usd * 1e6 - tokens_in * price[0]) / price[1])
    return max(_MODEST_TOKENS, int(min(fit)))
