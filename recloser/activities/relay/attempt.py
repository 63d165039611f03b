"""One attempt on a worker: admit it, run it, judge it, and tell its breaker."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from temporalio import activity, exceptions

from recloser.activities.links.breaker import Admission, BreakerLink
from recloser.activities.links.limits import Hold
from recloser.activities.models import Answer
from recloser.activities.relay.cache import digest_of
from recloser.activities.relay.routes import Route
from recloser.activities.relay.runtime import GuardRuntime
from recloser.breakers.base.budget import Cost
from recloser.breakers.base.faults import Fault, Outcome
from recloser.breakers.base.hints import described
from recloser.breakers.call.plan import AttemptRequest, AttemptResult
from recloser.breakers.call.timing import Timing
from recloser.breakers.circuit import blame
from recloser.breakers.limits.limit import Terms
from recloser.temporal.attempt import Running
from recloser.temporal.wire import AttemptOutput


@dataclass
class Attempt:
    guard: GuardRuntime
    route: Route
    link: BreakerLink
    request: AttemptRequest
    args: Sequence[Any]
    running: Running
    # When the workflow asked for it, by this worker's monotonic clock.
    issued: float
    # A covered call cannot leave its activity for another worker.
    is_covered: bool = False
    # The part of its wait in the queue that does not count, and is not in `issued`.
    excused: float = 0.0
    hold: Hold = field(default_factory=Hold, init=False)

    @property
    def timing(self) -> Timing:
        waited, usual = time.monotonic() - self.issued, self.link.usual_latency
        return Timing(self.request, self.route.plan.timeout, usual, waited)

    async def admit(self) -> Admission | AttemptOutput:
        """Leave to go ahead; or else a skip, a cached answer or a refusal."""
        request, link, patience = self.request, self.link, self.timing.seconds / 4
        await link.look(patience, after_failure=request.counted_in is not None)
        if request.first:
            hurried = request.deadline is not None and request.deadline.is_near(self.timing.usual)
            if shortcut := await self.guard.shortcut(request.key, self.args, hurried):
                return shortcut
            if gate := await self.guard.links.scorecard(request.guard).refusal(patience):
                return await self._refused(gate)
        if self.timing.cannot_finish:
            return await self._refused(Fault.of("no_worker"), stopped=False)
        if self._may_hand_back and await link.stands_aside(request.hand_backs, _queue()):
            return await self._refused(Fault.of("handed_back"), stopped=False)
        if request.may_move and await self._is_outpaced(patience):
            return await self._refused(Fault.of("slow"), stopped=False)
        if limits := self.guard.links.limits.over(request, self.route.plan):
            return await self._admit_within(limits)
        admission = await link.admit(self.timing.seconds)
        return await self._refused(admission) if isinstance(admission, Fault) else admission

    async def _admit_within(self, limits: Sequence[Terms]) -> Admission | AttemptOutput:
        """No turn is taken for a route that is stopped, and no probe's lease waits for a turn."""
        admission: Admission | Fault | None = self.link.refusal()
        try:
            if admission is not None:
                self.link.spared()
            elif fault := await self.guard.links.limits.take(
                self.hold, limits, self.request, self.timing.patience
            ):
                return await self._refused(fault, stopped=False)
            self.request = self.hold.shortened or self.request
            admission = admission or await self.link.admit(self.timing.seconds)
        finally:
            if not isinstance(admission, Admission):
                self.hold.settle(None)
            elif self.route.plan.is_foreign:  # another worker may be the one to judge it
                self.hold.settle(self.request.reserved)
        return await self._refused(admission) if isinstance(admission, Fault) else admission

    async def run(
        self, admission: Admission, work: Callable[[Timing], Awaitable[Answer]], began: float
    ) -> AttemptOutput:
        request, link = self.request, self.link
        answer = Answer(fault=Fault.of("worker_lost", "The attempt was cancelled"))
        fault = answer.fault
        try:
            with link.stopwatch.watching(lambda: self.running.written()):
                answer, error = await self._answer(work)
            output = await self._judged(answer, error)
            fault = output.result.fault
            self.guard.learn(request, output.result)
            self.guard.links.limits.learn(request, output.result)
            if output.result.source == "route":
                link.stopwatch.answered(time.monotonic() - began, self._length(output))
            elif fault and blame.may_be_the_workers(fault) and not self.route.plan.is_foreign:
                await link.count_peers(_queue())
        finally:
            # Also after a cancellation, which gives a probe's lease back.
            cost, seconds = request.settled(answer.cost), time.monotonic() - began
            self.hold.settle(cost if fault is None or fault.made_request else None)
            repeat = request.counted_in == admission.shared
            elsewhere = link.record(
                admission,
                fault and fault.shareable,
                cost,
                seconds,
                repeat=repeat,
                argument=digest_of(None, self.args) if self._is_doubtful(fault, answer) else None,
                caller=activity.info().workflow_id or "",
            )
            self._count(replace(answer, fault=fault), cost, seconds)

        if fault is not None:
            stopped = link.refusal() is not None
            result = output.result.but(stopped=stopped, generation=admission.shared)
            if request.rules < 2:
                return await self._failed(AttemptOutput(result))
            elsewhere = elsewhere and not self.is_covered
            if elsewhere and not fault.made_request:
                return await self._refused(Fault.of("handed_back"), stopped=False)
            result = result.but(elsewhere=elsewhere and not stopped)
            failed = AttemptOutput(result, error=error, heartbeat=self.running.heartbeat)
            return await self._failed(failed)
        if self.guard.cache is not None and output.payload is not None and not answer.cut_off:
            self.guard.cache.put(request.key, self.args, output)
        return output

    @property
    def _may_hand_back(self) -> bool:
        return self.request.rules > 1 and not (self.route.plan.is_foreign or self.is_covered)

    async def _is_outpaced(self, patience: float) -> bool:
        """Whether this route is slow, and a later one is healthy and not known to be slower."""
        request, stopwatch = self.request, self.link.stopwatch
        if (delay := stopwatch.delay) is None or self.link.refusal() is not None:
            return False
        names = list(self.guard.routes)
        for name in names[names.index(request.route) + 1 :]:
            other = self.guard.links.breaker(request.guard, name, request.key)
            await other.look(patience)
            is_faster = (other.usual_latency or 0.0) < delay and not other.stopwatch.delay
            if other.is_healthy and is_faster:
                return not stopwatch.is_trial_due
        return False

    def _length(self, output: AttemptOutput) -> int:
        """In tokens, or what stands for them in an activity's answer."""
        size = output.payload.ByteSize() if output.payload else 0
        return self.running.written() or max(output.result.cost.tokens, size // 4)

    def _is_doubtful(self, fault: Fault | None, answer: Answer) -> bool:
        """Whether the failure may speak of the argument, and not of the route."""
        if fault is None:
            return False
        value, is_activity = None if answer.fault else answer.value, not self.route.plan.is_model
        is_empty = isinstance(value, Collection) and not isinstance(value, str) and not len(value)
        found_nothing = is_activity and is_empty and fault.outcome is Outcome.NOOP
        # In an activity that is known to work, these are mostly a lookup of what is not there.
        has_worked = is_activity and self.link.breaker.usual_latency is not None
        if has_worked and fault.code in ("unclassified", "null_output"):
            return True
        return blame.may_be_the_callers(fault) or (found_nothing and fault.counts_against_breaker)

    async def _answer(
        self, work: Callable[[Timing], Awaitable[Answer]]
    ) -> tuple[Answer, Exception | None]:
        """Run the route. Temporal's own time-out would reach us late, and as a cancellation."""
        timing, raised = self.timing, None
        limit = asyncio.timeout(timing.seconds)
        fault: Fault | None
        try:
            async with limit:
                return await work(timing), None
        except (asyncio.CancelledError, exceptions.CancelledError) as error:
            why = activity.cancellation_details()
            if why is not None and not why.worker_shutdown:
                raise
            fault = Fault.of("worker_lost") if why else self.guard.classified(error, self.args)
        except Exception as error:
            if limit.expired():
                reason = "timeout" if timing.blames_route else "deadline"
                fault = Fault.of(reason, f"No answer in {timing.seconds:.3g} s")
            elif self.request.rules > 1 and self.guard.spec.passes_on(raised := error):
                fault = None
            else:
                fault = self.guard.classified(error, self.args)
        return Answer(fault=fault, cost=self.running.cost(fault, self.request.reserved)), raised

    async def _judged(self, answer: Answer, error: Exception | None) -> AttemptOutput:
        """Success comes only after the noop test, and once the value is known to travel."""
        cost = self.request.settled(answer.cost)
        result = AttemptResult(route=self.request.route, model=answer.model, cost=cost)
        if error is not None and answer.fault is None:
            return AttemptOutput(result.but(source="raised"), error=error)
        if fault := answer.fault or await self.guard.noop(answer.value, self.args):
            return AttemptOutput(result.but(fault=answer.with_evidence(fault)))
        try:
            good = result.but(source="route", note="cut_off" if answer.cut_off else None)
            output = self.guard.packed(answer.value, good, self.request.rules)
        except Exception as unfit:
            problem = f"Temporal cannot carry the answer: {described(unfit)}"
            return AttemptOutput(result.but(fault=Fault.of("unclassified", problem)))
        size = output.payload.ByteSize() if output.payload else 0
        if (largest := self.guard.plan.largest_payload) is not None and size > largest:
            problem = f"The answer has {size:,} bytes; Temporal takes {largest:,}"
            return AttemptOutput(result.but(fault=Fault.of("reply_too_large", problem)))
        return output

    def _count(self, answer: Answer, cost: Cost, seconds: float) -> None:
        fault, links = answer.fault, self.guard.links
        links.telemetry.attempt(self.request.guard, self.request.route, fault, cost, seconds)
        links.telemetry.model(self.link.upstream, answer.model, cost)
        asked_model = self.route.plan.is_model and (fault is None or fault.made_request)
        counts = {
            "model_attempts": asked_model,
            "model_noops": asked_model and fault is not None and fault.outcome is Outcome.NOOP,
            "answered": answer.answered,
            "covered": answer.answered and answer.cost is not None and answer.cost.usd is not None,
            "spent_usd": cost.usd or 0.0,
            "wasted_usd": (cost.usd or 0.0) if fault else 0.0,
            "failed_attempts": fault is not None,
        }
        if cost.usd and self.request.key is not None:
            links.scorecard(self.request.guard).charge(self.request.key, cost.usd)
        if found := {name: float(value) for name, value in counts.items() if value}:
            links.scorecard(self.request.guard).count(found)

    async def _refused(self, fault: Fault, *, stopped: bool = True) -> AttemptOutput:
        request = self.request
        self.guard.links.telemetry.attempt(request.guard, request.route, fault, Cost())
        result = AttemptResult(route=request.route, fault=fault, stopped=stopped)
        return await self._failed(AttemptOutput(result))

    async def _failed(self, output: AttemptOutput) -> AttemptOutput:
        output = replace(output, result=output.result.but(excused=self.excused))
        # After a lock-out the call drops what it holds, unless this worker still offers it.
        is_locked_out = output.result.fault and output.result.fault.code == "locked_out"
        if not (self.request.wants_stale or is_locked_out):
            return output
        return replace(output, stale=await self.guard.cached(self.request.key, self.args))


def _queue() -> str:
    return activity.info().task_queue
