"""The activities that the plugin adds to a user's worker, for workflows to ask it things."""

import asyncio
from collections.abc import Callable
from typing import Any

from temporalio import activity
from temporalio.common import RawValue

from recloser.activities.relay.relay import Relay
from recloser.breakers.base import names
from recloser.breakers.base.faults import Fault
from recloser.breakers.base.hints import as_type
from recloser.breakers.base.snapshots import revived
from recloser.breakers.call.plan import AttemptResult
from recloser.temporal.remote import signal_with_start
from recloser.temporal.wire import AttemptOutput, misuse


class LocalActivities:
    def __init__(self, relay: Relay, has_covers: bool) -> None:
        self._relay, self._has_covers = relay, has_covers

    @property
    def activities(self) -> list[Callable[..., Any]]:
        return [self.plan, self.consult, self.validate, self.publish, self.park, self.model]

    @activity.defn(name=names.PLAN_ACTIVITY)
    async def plan(self, guard: Any, key: str | None) -> dict[str, Any]:
        runtime, links = self._relay.guard(guard), self._relay.links
        stopped: list[Fault] = []
        for route in runtime.plan.routes:
            if route.task_queue is not None and not route.is_foreign and runtime.cache is not None:
                break  # only that queue's workers have the cache
            refusal = await links.breaker(runtime.spec.name, route.name, key).known_refusal()
            # A skip or a cached answer must not wait out a pause, so the relay has to see the call.
            if refusal is None or (refusal.reason == "paused" and runtime.plan.has_shortcuts):
                break
            stopped.append(refusal)
        routes = tuple(route.current_plan() for route in runtime.routes.values())
        plan = runtime.plan.but(routes=routes, indexed=links.indexed, stopped=tuple(stopped))
        plan = plan.but(lists_fallbacks=links.lists_fallbacks, dearest=runtime.dearest)
        return {names.FORMAT_2: plan.but(sees_covers=self._has_covers).to_wire()}

    @activity.defn(name=names.CONSULT_ACTIVITY)
    async def consult(self, guard: Any, key: str | None, hurried: bool, *args: Any) -> RawValue:
        """The skip rule and the cache, for a call that reached no relay."""
        runtime = self._relay.guard(guard)
        args = runtime.restored(args)
        found = await runtime.shortcut(key, args, hurried) or await runtime.cached(key, args)
        return (found or AttemptOutput(AttemptResult())).pack()

    @activity.defn(name=names.VALIDATE_ACTIVITY)
    async def validate(self, guard: Any, answer: Any, whose: str) -> RawValue:
        """A snapshot of a fallback's or an operator's answer, as the output type."""
        runtime = self._relay.guard(guard)
        output = runtime.spec.output_of(None)
        try:
            value = as_type(revived(answer, output), output)
            return runtime.packed(value, AttemptResult(route=runtime.plan.routes[0].name)).pack()
        except Exception as error:
            problem = f"guard {runtime.spec.name!r}: {whose} answer does not fit the output type:"
            raise misuse(problem, error, has_codec=runtime.has_codec) from None

    @activity.defn(name=names.PUBLISH_ACTIVITY)
    async def publish(self, guard: str, end: Any) -> Any:
        """Its marker puts a stream's end into the history, where the readers are."""
        return end

    @activity.defn(name=names.PARK_ACTIVITY)
    async def park(self, guard: str, key: str | None, waiters: dict[str, Any]) -> None:
        """Ask the breaker of each route to wake a parked call."""
        links = self._relay.links
        await links.limits.park(guard, key, waiters)
        identities = {route: links.identity(guard, route, key) for route in waiters}
        await asyncio.gather(
            *(
                signal_with_start(links.client, identities[route], names.PARK_SIGNAL, waiter)
                for route, waiter in waiters.items()
            )
        )

    @activity.defn(name=names.MODEL_ACTIVITY)
    async def model(self, argument: Any, repair: str | None) -> Any:
        """The relay runs in this one's place, with the model that its request names."""
        raise misuse(f"{names.MODEL_ACTIVITY} runs only for a guard; use guard.run")
