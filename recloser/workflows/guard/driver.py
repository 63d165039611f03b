"""Carries out, in a workflow, the commands that `step` gives for one call."""

import contextlib
from collections.abc import Sequence
from typing import Any

from temporalio import workflow

from recloser.breakers.base import names
from recloser.breakers.base.budget import Cost, dearer
from recloser.breakers.base.reply import Reply
from recloser.breakers.base.text import markdown
from recloser.breakers.call.commands import (
    Attempt,
    Attempted,
    AwaitRoom,
    Consult,
    Consulted,
    Event,
    Finish,
    Fit,
    News,
    Park,
    Refuse,
    Sleep,
    Woken,
)
from recloser.breakers.call.plan import CACHE_MARK, AttemptRequest, Plan
from recloser.breakers.call.receipts import Result
from recloser.breakers.call.state import Call, Fitted
from recloser.breakers.call.step import must_wait_for_room, step
from recloser.breakers.conversation.attachments import attachments_in
from recloser.breakers.spec.guard import GuardSpec
from recloser.breakers.task.turns import with_note
from recloser.temporal.wire import AttemptOutput, misuse, too_large
from recloser.workflows.guard.attempts import attempt
from recloser.workflows.guard.finishing import Ending
from recloser.workflows.guard.streaming import streamed
from recloser.workflows.guard.waiting import Waiting
from recloser.workflows.run.asking import ask_for_output
from recloser.workflows.run.parking import is_live
from recloser.workflows.run.run import Run
from recloser.workflows.run.scope import Scope
from recloser.workflows.run.throttle import ATTEMPTS, REFUSALS, SENT_BYTES


async def answer_call(
    spec: GuardSpec, args: Sequence[Any], key: str | None, topic: str | None = None
) -> Result[Any]:
    run = Run.current(f"guard {spec.name!r}: run()")
    run.call_log.open()
    plan = await run.plans.get(spec.name, key, spec.options.priced_params if spec.options else None)
    plan = spec.options.applied_to(plan) if spec.options else plan
    if plan.rules > 1:
        await run.throttle.room()
    scope = await run.handlers.scope(lambda: plan.rules > 1)
    _check(plan, args, scope)
    run.family.check(plan, scope)
    if plan.park is not None:
        run.parked_calls.open()
    call = Call.begin(plan, run.new_id(), key, workflow.time(), scope.ledgers(plan))
    read_answer = scope.tasks[0].read(spec.name, args[0] if args else None) if scope.tasks else None
    nudge = scope.take_nudge() if any(route.is_model for route in plan.routes) else None
    driving = _Driver(spec, args, run, scope, nudge).drive(call.but(topic=topic))
    result = await (driving if topic is None else streamed(driving, call, topic, run))
    if read_answer is not None:
        read_answer(result.value)
    return result


def _check(plan: Plan, args: Sequence[Any], scope: Scope) -> None:
    if len(args) != 1 and any(route.is_model for route in plan.routes):
        raise misuse(f"guard {plan.guard!r}: a model takes one argument, not {len(args)}")
    if scope.limits_dollars and (problem := plan.unknown_price):
        raise misuse(problem)


class _Driver:
    """Holds only what `step` has no use for: the arguments, and what the routes sent back."""

    def __init__(
        self, spec: GuardSpec, args: Sequence[Any], run: Run, scope: Scope, nudge: str | None
    ) -> None:
        self._spec, self._args, self._run, self._scope = spec, args, run, scope
        self._fitted_args, self._nudge = args, nudge
        self._options_bytes = len(spec.options.text.encode()) if spec.options else 0
        self._sent_share = 0.0  # of a workflow task
        self._outputs: dict[str | None, AttemptOutput] = {}  # by source
        self._heartbeats: dict[str, Sequence[Any]] = {}  # by route
        self._error: BaseException | None = None

    async def drive(self, call: Call) -> Result[Any]:
        news: News = None
        with Waiting(self._spec, self._run) as waiting:
            while True:
                self._join_a_new_task(call)
                call, command = step(call, self._event(call, news))
                match command:
                    case Sleep(seconds):
                        summary = markdown(f"{call.plan.guard}: wait to retry {call.route.name}")
                        await workflow.sleep(seconds, summary=summary)
                        news = None
                    case Fit(may_compress):
                        news = await self._fit(call, may_compress)
                    case AwaitRoom(seconds):
                        news = await self._await_room(call, seconds)
                    case Attempt(request):
                        news = self._attempted(call, await self._attempt(call, request))
                    case Refuse(result):
                        await self._pace(call, 1 / REFUSALS / len(call.plan.routes))
                        news = self._attempted(call, AttemptOutput(result))
                    case Consult(hurried):
                        news = await self._consult(call, hurried)
                    case Park():
                        news = Woken(await waiting.order(call))
                        if news.order and news.order.action == "retry" and call.is_looping:
                            self._scope.go_on()
                    case Finish():
                        break
        ending = Ending(self._spec, self._args, self._run, self._scope, call)
        return await ending.result(command, self._outputs, self._error)

    def _event(self, call: Call, news: News) -> Event:
        run, scope = self._run, self._scope
        ledgers = *scope.ledgers(call.plan), *run.family.clocks
        return Event(
            news, workflow.time(), ledgers, run.dearest, run.family.terms(scope), scope.stopped
        )

    def _join_a_new_task(self, call: Call) -> bool:
        """A handler's call may have begun before `run` opened its task."""
        handlers = self._run.handlers
        is_adrift = call.plan.rules > 1 and not self._scope.tasks and handlers.is_adrift()
        if is_adrift:
            self._scope = handlers.joined
        return is_adrift

    async def _pace(self, call: Call, share: float) -> None:
        if call.plan.rules > 1:
            await self._run.throttle.room()
            self._run.throttle.take(share)

    async def _fit(self, call: Call, may_compress: bool) -> Fitted:
        await self._pace(call, 1 / ATTEMPTS)
        route, args = call.route, list(self._args)
        fitted = Fitted(most_tokens=route.max_tokens)
        if route.is_model and isinstance(args[0], list):
            args[0] = [each.message if isinstance(each, Reply) else each for each in args[0]]
        if may_compress:
            args[0], fitted = await self._scope.fitted(args[0], route, call.plan.rules)
        if route.is_model and self._nudge:
            args[0] = with_note(args[0], self._nudge)
        self._fitted_args = [*args, call.repair] if route.is_model else args
        size = self._size(args, call.plan.largest_payload)
        self._sent_share = (size + self._options_bytes) / SENT_BYTES
        self._run.throttle.take(self._sent_share if call.plan.rules > 1 else 0.0)
        if route.image_tokens is None:
            return fitted.but(input_bytes=size)
        attached = attachments_in(args[0], route.image_tokens)
        size += attached.most_tokens - attached.encoded_bytes
        caches = bool(route.tiers) and CACHE_MARK in repr(args[0])
        return fitted.but(input_bytes=size, is_unbounded=not attached.is_bounded, caches=caches)

    def _size(self, args: Sequence[Any], largest: int | None) -> int:
        """Temporal would retry the workflow task for ever over a payload that it cannot take."""
        guard = self._spec.name
        try:
            size = sum(len(each.data) for each in workflow.payload_converter().to_payloads(args))
        except Exception as error:
            raise self._run.misuse(guard, "Temporal cannot carry the argument:", error) from None
        if largest is not None and size + self._options_bytes > largest:
            raise too_large(guard, "the argument", size + self._options_bytes, largest)
        return size

    async def _await_room(self, call: Call, seconds: float) -> Fitted:
        def may_go() -> bool:
            return not must_wait_for_room(call, self._event(call, None))

        if call.plan.rules > 1:
            await self._scope.tasks[0].line.wait(may_go, seconds)
            self._run.throttle.take(1 / ATTEMPTS + self._sent_share)  # sent in this workflow task
            return call.argument
        with contextlib.suppress(TimeoutError):
            summary = markdown(f"{call.plan.guard}: wait for other calls to settle")
            await workflow.wait_condition(may_go, timeout=seconds, timeout_summary=summary)
        return call.argument

    async def _attempt(self, call: Call, request: AttemptRequest) -> AttemptOutput:
        run, reservation = self._run, call.reservation
        run.handlers.unbudgeted += self._join_a_new_task(call)
        self._scope.reserve(reservation)
        cost: Cost | None = request.reserved  # a cancelled attempt may have been billed
        try:
            heartbeat = self._heartbeats.get(request.route, ())
            output = await attempt(self._spec, call.route, request, self._fitted_args, heartbeat)
            cost = output.result.cost if output.result.made_request else None
            if request.is_taught_by(output.result):
                known = run.dearest.get(request.priced_as)
                run.dearest[request.priced_as] = dearer(request.lesson(output.result), known)
        finally:
            if is_live() and self._join_a_new_task(call):
                self._scope.reserve(reservation)
            self._scope.settle(reservation, cost)
            run.shares.grant()
            if cost is not None and is_live():
                run.family.spent(cost, self._scope)
        return output

    def _attempted(self, call: Call, output: AttemptOutput) -> Attempted:
        result, stale = output.result, output.stale
        kept = stale or output
        self._outputs[kept.result.source] = kept
        self._error = output.error or self._error
        if output.heartbeat:
            self._heartbeats[call.route.name] = output.heartbeat
        if result.fault is None:
            return Attempted(result)
        if result.stopped and call.at == 0:
            self._run.plans.saw_stopped(call.plan.guard, call.key)
        if result.fault.code == "unknown_route":
            self._run.plans.forget(call.plan.guard)
        return Attempted(result, self._run.chance.random(), stale.result if stale else None)

    async def _consult(self, call: Call, hurried: bool) -> Consulted:
        self._size(self._args, None)
        args = call.key, hurried, *self._args
        output = await ask_for_output(names.CONSULT_ACTIVITY, self._spec.reference, *args)
        self._outputs[output.result.source] = output
        self._run.plans.still_holds(call.plan.guard, call.key)
        self._run.throttle.take(output.payload.ByteSize() / SENT_BYTES if output.payload else 0.0)
        return Consulted(output.result)
