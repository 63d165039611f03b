"""The relay: the part of a worker that admits, runs and judges an attempt."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from temporalio import activity, exceptions
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.worker import ExecuteActivityInput

from recloser.activities.attempt import RUNNING, Running
from recloser.activities.breaker_link import BreakerLink
from recloser.activities.links import Links
from recloser.activities.models import Answer, Models
from recloser.activities.served import Served
from recloser.activities.wire import LARGEST_PAYLOAD, Parcel, attempt_failed, misuse, restored_for
from recloser.breakers import names
from recloser.breakers.budget import Cost
from recloser.breakers.faults import CUT_SHORT, Fault, Outcome
from recloser.breakers.hints import described, restored
from recloser.breakers.plan import Report, Ticket
from recloser.breakers.routes import Model
from recloser.breakers.spec import GuardSpec, Route, can_take

Execute = Callable[[ExecuteActivityInput], Awaitable[Any]]


class Relay:
    def __init__(self, client: Client, specs: Mapping[str, GuardSpec], models: Models) -> None:
        self.models = models
        self.links = Links(client, specs)
        self._served = {name: Served(spec, models) for name, spec in specs.items()}
        models.prepare(model for spec in specs.values() for model in spec.models)
        # With external storage, Temporal's limit on payloads does not apply.
        self.largest_payload = None if client.data_converter.external_storage else LARGEST_PAYLOAD

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.links.open()
        try:
            yield
        finally:
            await self.links.close()
            await self.models.close()

    def served(self, name: str) -> Served:
        if name not in self._served:
            known = ", ".join(sorted(self._served)) or "none"
            raise misuse(
                f"guard {name!r} is unknown to this worker: add it to RecloserPlugin(guards=). "
                f"The worker knows: {known[:300]}"
            )
        return self._served[name]

    async def attempt(
        self, ticket: Ticket, input: ExecuteActivityInput, execute: Execute
    ) -> RawValue:
        info = activity.info()
        queued = max(0.0, info.started_time.timestamp() - ticket.issued)
        ends = time.monotonic() + ticket.allowance - queued
        served = self.served(ticket.guard)
        is_model = info.activity_type == names.MODEL_ACTIVITY
        args = restored_for(served.spec, input.args[:1] if is_model else input.args)
        route = served.spec.route(ticket.route)
        if route is None or isinstance(route, Model) != is_model:
            # The guard has changed since this workflow recorded its plan.
            raise attempt_failed(Fault.of("unknown_route"), Report(), None)
        if not isinstance(route, Model) and len(args) != len(route.takes):
            if not can_take(route, len(args)):
                problem = f"The activity cannot take {len(args)} arguments"
                raise attempt_failed(Fault.of("bad_request", problem), Report(), None)
            # Temporal gives arguments their types only when none is left to its default.
            input = replace(input, args=restored(input.args, route.takes))
        link = self.links.breaker(ticket.guard, route.name, ticket.key)
        return await _Attempt(self, served, route, link, ticket, args, ends).run(input, execute)


@dataclass
class _Attempt:
    relay: Relay
    served: Served
    route: Route
    link: BreakerLink
    ticket: Ticket
    args: Sequence[Any]
    ends: float

    @property
    def time_left(self) -> float:
        return self.ends - time.monotonic()

    async def run(self, input: ExecuteActivityInput, execute: Execute) -> RawValue:
        ticket, link = self.ticket, self.link
        await link.look(self.time_left / 4, after_failure=ticket.counted_in is not None)
        if ticket.first:
            usual = link.circuit.usual_latency
            hurried = ticket.deadline is not None and ticket.deadline.is_near(usual)
            if shortcut := await self.served.shortcut(ticket.key, self.args, hurried):
                return shortcut.pack()
            if gate := await self.relay.links.scorecard(ticket.guard).refusal(self.time_left / 4):
                raise self._refused(gate)
        if self.time_left <= 0:
            raise self._refused(Fault.of("no_worker"))
        admission = await link.admit(min(self.route.timeout, self.time_left))
        if isinstance(admission, Fault):
            raise self._refused(admission)

        began = time.monotonic()
        answer, payload = _failed(Fault.of("worker_lost", "The attempt was cancelled")), None
        try:
            answer = await self._answer(input, execute)
            if answer.fault is None:
                answer, payload = await self._judged(answer)
        finally:
            # Also after a cancellation, which gives a probe's lease back.
            cost, seconds = ticket.settled(answer.cost), time.monotonic() - began
            repeat = ticket.counted_in == admission.shared
            link.record(admission, answer.fault, cost, seconds, repeat=repeat)
            self._count(answer, cost, seconds)

        report = Report(route=self.route.name, model=answer.model, cost=cost)
        if answer.fault is not None:
            report = report.but(stopped=link.refusal() is not None, generation=admission.shared)
            raise self._failure(answer.fault, report)
        note = "cut_off" if answer.cut_off else None
        parcel = Parcel(report.but(source="route", note=note), payload)
        if self.served.cache is not None and note is None:
            self.served.cache.put(ticket.key, self.args, parcel)
        return parcel.pack()

    async def _answer(self, input: ExecuteActivityInput, execute: Execute) -> Answer:
        """Run the route. Temporal's own time-out would reach us late, and as a cancellation."""
        seconds = max(0.001, min(self.route.timeout, self.time_left))
        running = Running(self.ticket.call)
        RUNNING.set(running)
        limit = asyncio.timeout(seconds)
        try:
            async with limit:
                if isinstance(self.route, Model):
                    asked: Answer = await execute(replace(input, fn=self._asker(seconds)))
                    return asked
                value = self.served.spec.validated(self.route.name, await execute(input))
        except (asyncio.CancelledError, exceptions.CancelledError) as error:
            why = activity.cancellation_details()
            if why is not None and not why.worker_shutdown:
                raise
            value = Fault.of("worker_lost") if why else self.served.classified(error, self.args)
        except Exception as error:
            if limit.expired():
                usual = self.link.circuit.usual_latency
                is_slow = self.ticket.blames_route(seconds, self.route.timeout, usual)
                value = Fault.of(
                    "timeout" if is_slow else "deadline", f"No answer in {seconds:.3g} s"
                )
            else:
                value = self.served.classified(error, self.args)
        fault = value if isinstance(value, Fault) else None
        cost = self._cost(running.charged, fault)
        return replace(_failed(fault), value=None if fault else value, cost=cost)

    def _asker(self, seconds: float) -> Callable[[Any, str | None], Awaitable[Answer]]:
        model, ticket = self.route, self.ticket
        assert isinstance(model, Model)
        max_tokens = ticket.max_tokens(model.max_tokens, seconds, self.link.circuit.usual_latency)

        async def ask(argument: Any, repair: str | None) -> Answer:
            return await self.relay.models.ask(
                model,
                self.served.contract,
                argument,
                max_tokens=max_tokens,
                repair=repair,
                plain=ticket.without_schema,
            )

        return ask

    def _cost(self, charged: Cost | None, fault: Fault | None) -> Cost | None:
        """None where nobody can know, so that the reservation stands."""
        was_cut_short = fault is not None and fault.code in CUT_SHORT
        reserved = self.ticket.reserved
        if was_cut_short:
            if charged is None:
                return None
            usd = max(charged.usd or 0.0, reserved.usd or 0.0)
            return charged.but(usd=usd, estimated=True)
        if charged is not None:
            return charged
        was_turned_away = (
            fault is not None and fault.outcome is Outcome.ERROR and fault.reason != "unclassified"
        )
        return Cost() if was_turned_away or not reserved.usd else None

    async def _judged(self, answer: Answer) -> tuple[Answer, Payload | None]:
        """Success comes only after the noop test, and once the value is known to travel."""
        if noop := await self.served.noop(answer.value, self.args):
            return replace(answer, fault=noop), None
        try:
            payload = activity.payload_converter().to_payload(answer.value)
        except Exception as error:
            problem = f"Temporal cannot carry the answer: {described(error)}"
            return replace(answer, fault=Fault.of("unclassified", problem)), None
        largest = self.relay.largest_payload
        if largest is not None and payload.ByteSize() > largest:
            problem = f"The answer has {payload.ByteSize():,} bytes; Temporal takes {largest:,}"
            return replace(answer, fault=Fault.of("reply_too_large", problem)), None
        return answer, payload

    def _count(self, answer: Answer, cost: Cost, seconds: float) -> None:
        fault, links = answer.fault, self.relay.links
        links.telemetry.attempt(self.ticket.guard, self.route.name, fault, cost, seconds)
        is_model = isinstance(self.route, Model) and (fault is None or fault.made_request)
        counts = {
            "model_attempts": is_model,
            "model_noops": is_model and fault is not None and fault.outcome is Outcome.NOOP,
            "answered": answer.answered,
            "covered": answer.answered and answer.cost is not None and answer.cost.usd is not None,
            "spent_usd": cost.usd or 0.0,
            "wasted_usd": (cost.usd or 0.0) if fault else 0.0,
            "failed_attempts": fault is not None,
        }
        if found := {name: float(value) for name, value in counts.items() if value}:
            links.scorecard(self.ticket.guard).count(found)

    def _refused(self, fault: Fault) -> Exception:
        self.relay.links.telemetry.attempt(self.ticket.guard, self.route.name, fault, Cost())
        return self._failure(fault, Report(route=self.route.name, stopped=True))

    def _failure(self, fault: Fault, report: Report) -> Exception:
        return attempt_failed(fault, report, self.served.cached(self.ticket.key, self.args))


def _failed(fault: Fault | None) -> Answer:
    return Answer(value=None, fault=fault, cost=None, model=None, answered=False, cut_off=False)
