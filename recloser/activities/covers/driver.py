"""Carries out, inside a covered activity, the commands that `step` gives. It decides nothing."""

import asyncio
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from temporalio import activity, exceptions
from temporalio.api.failure.v1 import Failure
from temporalio.common import RawValue
from temporalio.worker import ExecuteActivityInput

from recloser.activities.covers.loops import CoveredLoop
from recloser.activities.covers.routes import CoveredRoute
from recloser.activities.covers.runtime import CoverRuntime
from recloser.activities.covers.share import HeldShare
from recloser.activities.covers.trying import Try
from recloser.activities.links.breaker import BreakerLink
from recloser.activities.models import Answer
from recloser.activities.relay.attempt import Attempt
from recloser.activities.relay.routes import Execute, Job
from recloser.breakers.base.budget import Cost, dearer
from recloser.breakers.base.faults import Outcome
from recloser.breakers.call import commands, covered, recovery
from recloser.breakers.call.commands import Attempted, Finish, News, Woken
from recloser.breakers.call.covered import Report
from recloser.breakers.call.plan import AttemptRequest, AttemptResult
from recloser.breakers.call.shares import Share
from recloser.breakers.call.state import Call
from recloser.breakers.call.step import step
from recloser.breakers.call.timing import Timing
from recloser.breakers.scorecard.counting import call_counts, endings_of
from recloser.temporal.attempt import RUNNING, Running
from recloser.temporal.covered import Carriage, mark_failure, marked
from recloser.temporal.events import WorkflowEvent
from recloser.temporal.wire import AttemptOutput, inheritance_in


@dataclass
class Driver:
    runtime: CoverRuntime
    routes: dict[str, CoveredRoute]
    input: ExecuteActivityInput
    # What the attempt is about, for the user's hooks and for telling callers apart.
    args: Sequence[Any]
    execute: Execute
    this_try: Try
    held: HeldShare | None
    loop: CoveredLoop | None
    carriage: Carriage
    _output: AttemptOutput | None = field(default=None, init=False)
    _has_run: bool = field(default=False, init=False)
    _dearest: Cost | None = field(default=None, init=False)

    async def drive(self) -> RawValue:
        call, news = self._resumed()
        stop = self.loop.reason if self.loop and self.loop.stops else None
        while True:
            call, command = step(call, covered.event_of(call, news, self._share, stop, time.time()))
            news, goes_on = None, True
            match command:
                case commands.Fit():
                    news = self.routes[call.route.name].argument
                case commands.Sleep(seconds):
                    goes_on = await self._sleep(call, seconds)
                case commands.Attempt() if self._is_over(call):
                    goes_on = False
                case commands.Attempt() if self.held and not self.held.pays_for(
                    call.ledger.spent, call.reservation
                ):
                    self._leave(call, running=call.route.name)
                    goes_on = await self.held.ask(call.ledger.spent, call.reservation)
                    news = call.argument
                case commands.Attempt(request):
                    news = await self._attempt(call, request)
                case commands.Refuse(result):
                    news = Attempted(result)
                case commands.Park():
                    goes_on, news = await self._park(call), Woken(None)
                case Finish(origin="worker"):
                    assert self._output is not None and self._output.payload is not None
                    if self.loop is not None:
                        why, now = self.loop.reason, time.time()
                        call = recovery.noted(call, Outcome.OK, "tool_loop", why, call.verdict, now)
                    await self._account_for(call)
                    report = self._counted(call, self._report(call, command))
                    return RawValue(marked(self._output.payload, report))
                case _:
                    goes_on = False
            if not goes_on:
                await self._account_for(call)
                return self._failed(call)

    def _resumed(self) -> tuple[Call, News]:
        last, lost = self.this_try.last, self.this_try.lost
        plans = tuple(route.plan for route in self.routes.values())
        plan = self.runtime.plan.but(routes=plans, dearest=self.runtime.dearest)
        call = covered.resumed(plan, self.this_try.id, last, time.time())
        call = covered.for_one_try(call, lost).but(argument=self.routes[call.route.name].argument)
        self._dearest = last.dearest if last else None
        return covered.after_losses(call, lost, self._dearest)

    @property
    def _share(self) -> Share | None:
        return self.held.share if self.held else None

    def _is_over(self, call: Call) -> bool:
        return covered.is_temporals_turn(call, self._has_run, self.this_try.seconds_left)

    async def _sleep(self, call: Call, seconds: float) -> bool:
        if self._output is None:
            return True  # Temporal has waited, since the try that was lost
        self._leave(call, running=call.route.name)
        return not self._is_over(call) and await self.this_try.wait(seconds)

    async def _park(self, call: Call) -> bool:
        assert call.parking is not None
        self._leave(call)
        parking = call.parking
        pauses = covered.pauses(parking, self.this_try.seconds, time.time())
        while parking.routes and (left := parking.until - time.time()) > 0:
            if not await self.this_try.wait(min(next(pauses), left)):
                return False
            if None in [await self._link(name).known_refusal() for name in parking.routes]:
                break
        return True

    async def _attempt(self, call: Call, request: AttemptRequest) -> Attempted:
        route, running = self.routes[request.route], Running(request.call)
        pools = inheritance_in(self.input.headers).pools
        shared = tuple(terms for pool in pools for terms in pool.terms)
        request = covered.within_time_outs(request, route.plan).but(shared=shared)
        link, began = self._link(request.route), time.monotonic()
        attempt = Attempt(self.runtime, route, link, request, self.args, running, began, True)

        async def work(timing: Timing) -> Answer:
            route.error = route.last_resort = None
            asked = attempt.request  # a cap may have shortened its answer
            job = Job(asked, self.input, self.execute, running, timing.seconds, timing.usual)
            try:
                return await route.run(job)
            except Exception as error:
                route.error = error
                raise
            except asyncio.CancelledError:
                if (why := activity.cancellation_details()) and why.timed_out:
                    return Answer(fault=covered.LOST)  # so that its breaker hears of it
                raise

        # Temporal's own count of tries tells of a try's first attempt, and of no other.
        if (self._has_run or call.parking) and link.refusal() is None:
            report = self._report(call).but(running=request.route)
            await self.this_try.insist(report, self.runtime.links.client)
        output, was_failing = await attempt.admit(), link.breaker.is_shaky
        if not isinstance(output, AttemptOutput):
            self._dearest = dearer(request.reserved, self._dearest)
            if call.receipts:
                self._leave(call, running=request.route)
            self._has_run = True
            RUNNING.set(running)
            output = await attempt.run(output, work, time.monotonic())
            self._dearest = dearer(output.result.cost, self._dearest)
            if output.result.fault and activity.is_cancelled():
                raise route.error or exceptions.CancelledError()
        self._output = output
        return Attempted(covered.heard(call, output.result, was_failing), random.random())

    async def _account_for(self, call: Call) -> None:
        """Where the report cannot reach the workflow, its budget must still learn the cost."""
        if self.held and self.carriage.drops and call.ledger.spent.attempts:
            await self.held.tell(call.ledger.spent, self._dearest)

    def _link(self, route: str) -> BreakerLink:
        return self.runtime.links.breaker(self.runtime.spec.name, route, None)

    def _failed(self, call: Call) -> RawValue:
        """Raise the error that the activity's caller would have had, unless a reply may stand."""
        links = {name: self._link(name) for name in self.routes}
        causes = {name: link.breaker.local.cause for name, link in links.items() if link.refusal()}
        stopped = {name: cause for name, cause in causes.items() if cause}
        budget, last = self.runtime.cover.budget, call.receipts[-1] if call.receipts else None
        hope = covered.hopeful_route(call, budget, self._share, stopped, time.time())
        route = self.routes[hope or (last and last.route) or call.plan.routes[0].name]
        if hope is None and route.last_resort is not None:
            finish = Finish("worker", "route", result=AttemptResult(route=route.plan.name))
            payload = activity.payload_converter().to_payload(route.last_resort)
            return RawValue(marked(payload, self._counted(call, self._report(call, finish))))

        converter = self.runtime.links.client.data_converter.failure_converter
        failure, report = Failure(), self._report(call)
        error = route.error or route.unrecovered(covered.no_answer(call))
        converter.to_failure(error, activity.payload_converter(), failure)
        if not failure.HasField("application_failure_info"):
            self._leave(call)
            raise error
        info, policy = failure.application_failure_info, self.this_try.info().retry_policy
        wait = info.next_retry_delay.ToTimedelta().total_seconds() or self.this_try.backoff
        info.non_retryable |= hope is None or covered.is_too_late(self._share, time.time() + wait)
        never_retried = policy.non_retryable_error_types if policy else None
        if info.non_retryable or self.this_try.is_last or info.type in (never_retried or ()):
            self._counted(call, report)
        else:
            self.this_try.leave(report)
        mark_failure(failure, report)
        raise converter.from_failure(failure, activity.payload_converter())

    def _leave(self, call: Call, running: str | None = None) -> None:
        """The SDK may hold the next word back, so a wait already names the attempt after it."""
        if call.receipts:
            self.this_try.leave(self._report(call).but(running=running))

    def _report(self, call: Call, finish: Finish | None = None) -> Report:
        hides_words = self.carriage.leaves_plain
        return Report(
            record=covered.record_of(call, finish, time.time(), hides_words=hides_words),
            dearest=self._dearest,
            began=call.ledger.began,
            parking=call.parking,
            tried=self.this_try.info().attempt,
        )

    def _counted(self, call: Call, report: Report) -> Report:
        """Tell the scorecard that the call has ended."""
        record = report.record
        counts, endings = call_counts(record, None, None), endings_of(record, None)
        event = WorkflowEvent(record.guard, counts, source=record.source or "none", endings=endings)
        self.runtime.links.tell(call.id, event)
        if self.loop is not None:
            self.loop.tell(self.runtime.links, call.id, record.spent)
        return report
