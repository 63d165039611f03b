"""Hands covered activities to the driver, and leaves every other activity alone."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from temporalio.worker import (
    ActivityInboundInterceptor,
    ActivityOutboundInterceptor,
    ExecuteActivityInput,
)

from recloser.activities.covers.driver import Driver
from recloser.activities.covers.loops import CoveredLoop
from recloser.activities.covers.routes import CoveredRoute, FrameworkRoute, Prompt, warn_once
from recloser.activities.covers.runtime import CoverRuntime, ModelRuntime
from recloser.activities.covers.share import HeldShare
from recloser.activities.covers.trying import Try
from recloser.activities.frameworks import ModelCall, adapter_of
from recloser.activities.links.links import Links
from recloser.activities.models.pricing.listings import find_listing
from recloser.breakers.base import names
from recloser.breakers.base.budget import Budget
from recloser.breakers.base.hints import described
from recloser.breakers.limits.sharing import Inheritance
from recloser.breakers.spec.covers import Cover, Covers, fallbacks_of
from recloser.temporal.covered import Carriage, share_in
from recloser.temporal.wire import inheritance_in, misuse

# Temporal's own time-out comes first. Ours then tells the breaker.
_GRACE_SECONDS = 1.0

Covered = tuple[CoverRuntime, list[CoveredRoute], Sequence[Any], CoveredLoop | None]


class Covering:
    """A worker's covers. Their guards come to be as the activities and models show up."""

    def __init__(self, covers: Covers, links: Links) -> None:
        self.covers, self.links = covers, links
        self.runtime = lru_cache(maxsize=1000)(self._runtime)
        self._carriage: Carriage | None = None
        if covers.agents is not None:
            find_listing("", "", "")  # loads the prices now, and not within a first call

    async def carriage(self) -> Carriage:
        if self._carriage is None:
            self._carriage = await Carriage.by(self.links.client.data_converter.payload_codec)
        return self._carriage

    def _runtime(
        self, kind: type[CoverRuntime], cover: Cover, guard: str, routes: tuple[str, ...]
    ) -> Any:
        return kind(cover, guard, routes, self.links)


class CoverInterceptor(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, covering: Covering) -> None:
        super().__init__(next)
        self._covering = covering

    def init(self, outbound: ActivityOutboundInterceptor) -> None:
        self._try = Try(outbound)
        super().init(self._try)

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        if names.TAG in input.headers:
            return await self.next.execute_activity(input)  # a guard's attempt
        share = share_in(input.headers)
        held = HeldShare(self._covering.links.client, share, self._try) if share else None
        name = self._try.info().activity_type
        try:
            found = self._model_call(name, input, held) or self._activity(name, input)
        except Exception as error:
            kind = described(error) if type(error) is ValueError else type(error).__name__
            warn_once(f"Activity {name} runs uncovered: recloser does not know its shape ({kind})")
            found = None
        if found is None:
            return await self.next.execute_activity(input)
        runtime, routes, args, loop = found
        _check_budgets(runtime, routes, held, inheritance_in(input.headers))
        by_name = {route.plan.name: route for route in routes}
        execute, carriage = self.next.execute_activity, await self._covering.carriage()
        driver = Driver(runtime, by_name, input, args, execute, self._try, held, loop, carriage)
        return await driver.drive()

    def _activity(self, name: str, input: ExecuteActivityInput) -> Covered | None:
        if (cover := self._covering.covers.of_activity(name)) is None:
            return None
        runtime = self._covering.runtime(CoverRuntime, cover, name, (name,))
        return runtime, [CoveredRoute(name, self._try.seconds + _GRACE_SECONDS)], input.args, None

    def _model_call(
        self, name: str, input: ExecuteActivityInput, held: HeldShare | None
    ) -> Covered | None:
        covers = self._covering.covers
        if (cover := covers.agents) is None or not covers.may_be_a_model_call(name):
            return None
        if (found := adapter_of(input.fn)) is None:
            if covers.of_activity(name) is None:
                raise ValueError("it is no framework's that has an adapter")
            return None
        framework, adapter = found
        if not adapter.asks_a_model(input):
            return None
        call = adapter(input)
        models = (call.model, *_reachable(call, fallbacks_of(cover, call.model)))
        runtime = self._covering.runtime(ModelRuntime, cover, framework, models)
        prompt, timeout = Prompt(call), self._try.seconds + _GRACE_SECONDS
        room = _least(cover.budget, held.share.room if held else Budget())
        routes = [FrameworkRoute(each, timeout, call, prompt, runtime, room) for each in models]
        return runtime, [*routes], [prompt.text], CoveredLoop.watch(call, cover.on_loop)


def _reachable(call: ModelCall, models: Sequence[str]) -> list[str]:
    """A conversation that a provider keeps cannot move to another."""
    provider = call.listed_as(call.model).partition(":")[0]
    return [m for m in models if not call.is_tied or call.listed_as(m).startswith(f"{provider}:")]


def _least(*budgets: Budget) -> Budget:
    return Budget(
        usd=min((each.usd for each in budgets if each.usd is not None), default=None),
        tokens=min((each.tokens for each in budgets if each.tokens is not None), default=None),
    )


def _check_budgets(
    runtime: CoverRuntime, routes: list[CoveredRoute], held: HeldShare | None, family: Inheritance
) -> None:
    if problem := family.problem(runtime.plan.but(routes=tuple(each.plan for each in routes))):
        raise misuse(problem)
    budgets = [runtime.cover.budget, *(pool.budget for pool in family.pools)]
    budgets += [ledger.budget for ledger in held.share.ledgers] if held else []
    unpriced = [each.plan.name for each in routes if each.plan.is_model and not each.plan.price]
    if unpriced and any(budget.usd is not None for budget in budgets):
        raise misuse(
            f"{runtime.spec.name}: the price of {', '.join(unpriced)} is unknown, and a dollar "
            f"budget needs it; pass Cover.agents(prices={{{unpriced[0]!r}: (input, output)}}), "
            "in dollars a million tokens"
        )
    try:
        runtime.links.limits.check(runtime.spec.name, (each.plan for each in routes))
    except ValueError as error:
        raise misuse(re.sub(r"Model\(price=.*", "Cover.agents(prices=)", str(error))) from None
