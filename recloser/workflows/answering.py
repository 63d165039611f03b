"""A call from start to end: routes, then the stale cache, then the fallback."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, is_cancelled_exception

from recloser.activities.links import Note
from recloser.activities.wire import Parcel, misuse
from recloser.breakers import names
from recloser.breakers.counting import call_counts, is_trouble
from recloser.breakers.faults import Outcome
from recloser.breakers.hints import adapter, described
from recloser.breakers.plan import Plan
from recloser.breakers.receipts import Receipt, Result, Source, Verdict
from recloser.breakers.records import CallRecord, ParkOrder
from recloser.breakers.reply import Reply
from recloser.breakers.spec import GuardSpec
from recloser.workflows.caller import Caller, size_of
from recloser.workflows.run import Run, ask_worker
from recloser.workflows.scope import Scope
from recloser.workflows.waiting import wait_for_recovery

_NOTES = {
    "cut_off": "The answer was cut off, and the guard allows that",
    "deadline_near": "The task's deadline is near, so no request was made",
}


class Unrecovered(ApplicationError):
    """No route, cache or fallback answered. Uncaught, it fails the workflow."""

    def __init__(self, guard: str, receipts: Sequence[Receipt], *, _quotes: bool = True) -> None:
        self.guard, self.receipts = guard, list(receipts)
        last = f": {receipts[-1].reason}" if receipts else ""
        if receipts and _quotes:
            last += f", {receipts[-1].message}"
        super().__init__(
            f"guard {guard!r} has no answer{last}",
            [receipt.to_wire() for receipt in receipts],
            type="Unrecovered",
            non_retryable=True,
        )


@dataclass(frozen=True)
class _Answer:
    value: Any
    source: Source
    degraded: bool
    route: str | None = None
    model: str | None = None


async def answer_call(spec: GuardSpec, args: Sequence[Any], key: str | None) -> Result[Any]:
    run = Run.current(f"guard {spec.name!r}: run()")
    run.journal.open()
    plan = await run.plan(spec.name, key)
    _check(plan, args)
    if plan.park is not None:
        run.lot.open()
    caller = Caller(spec, plan, args, key, run)

    found: Parcel | ParkOrder | None = await caller.try_routes()
    if found is None and plan.has_shortcuts and not caller.reached_relay:
        found = await _consult(caller)
    found = found or await wait_for_recovery(caller) or caller.stale
    answer = await (_obeyed(caller, found) if isinstance(found, ParkOrder) else _of(caller, found))
    return _concluded(caller, answer)


def _check(plan: Plan, args: Sequence[Any]) -> None:
    if len(args) != 1 and any(route.is_model for route in plan.routes):
        raise misuse(f"guard {plan.guard!r}: a model takes one argument, not {len(args)}")
    has_dollar_budget = any(each.budget.usd is not None for each in Scope.current().ledgers)
    if has_dollar_budget and (problem := plan.unknown_price):
        raise misuse(problem)


async def _consult(caller: Caller) -> Parcel | None:
    name, deadline = caller.spec.name, caller.scope.deadline
    size_of(name, "the argument", caller.args, None)
    hurried = deadline is not None and deadline.is_near(None)
    raw = await ask_worker(
        names.CONSULT_ACTIVITY, name, caller.key, hurried, *caller.args, result_type=RawValue
    )
    parcel = Parcel.unpack(raw.payload)
    if parcel is None or parcel.report.source is None:
        return None
    if parcel.report.source == "stale":
        caller.stale = parcel
        return None
    return parcel


async def _of(caller: Caller, parcel: Parcel | None) -> _Answer | None:
    if parcel is None:
        return await _fallback(caller, "fallback")
    report, call = parcel.report, caller.call
    if report.source in ("skip", "cache") and not call.ledger.spent.attempts:
        # These come before the routes, even where a refusal happened to be known first.
        caller.call, caller.spared = call.but(receipts=()), []
    if report.source == "skip":
        reason = report.note or "skipped"
        message = _NOTES.get(reason, "The guard's skip rule applied")
        caller.note(Outcome.REFUSED, reason, message, Verdict.NO_DEGRADATION)
        return await _fallback(caller, "skip")
    if report.note in _NOTES:
        outcome = Outcome.NOOP if report.note == "cut_off" else Outcome.REFUSED
        caller.note(outcome, report.note, _NOTES[report.note], Verdict.RECOVERY_CRITERION_EXCEEDED)
    is_whole = report.note not in _NOTES and report.route == call.plan.routes[0].name
    return _Answer(
        value=_decoded(caller.spec, parcel),
        source="route" if report.source == "route" else "cache",
        degraded=report.source == "stale" or (report.source == "route" and not is_whole),
        route=report.route,
        model=report.model,
    )


async def _obeyed(caller: Caller, order: ParkOrder) -> _Answer | None:
    words = f"{order.operator or 'An operator'} chose {order.action}"
    message = f"{words}: {order.reason}" if order.reason else words
    caller.note(Outcome.REFUSED, f"operator_{order.action}", message, Verdict.IRREVERSIBLE_ABANDON)
    if order.action == "answer":
        return _Answer(order.answer, "fallback", degraded=True)
    return await _fallback(caller, "fallback") if order.action == "fallback" else None


def _decoded(spec: GuardSpec, parcel: Parcel) -> Any:
    assert parcel.payload is not None
    try:
        output = spec.output_of(parcel.report.route)
        return workflow.payload_converter().from_payload(parcel.payload, output)
    except Exception as error:
        problem = f"the answer no longer fits its output type: {described(error)}"
        raise misuse(f"guard {spec.name!r}: {problem}") from None


async def _fallback(caller: Caller, source: Source) -> _Answer | None:
    spec = caller.spec
    if spec.fallback is None:
        return None
    try:
        value = spec.fallback(*spec.restore(caller.args))
        if inspect.isawaitable(value):
            value = await value
    except Exception as error:
        if is_cancelled_exception(error):
            raise
        _record(caller, None)
        # Anything but a Temporal failure would be retried as a workflow task, for ever.
        raise misuse(f"guard {spec.name!r}: its fallback raised {described(error)}") from None
    if spec.output is Reply and isinstance(value, str):
        value = Reply(text=value)
    try:
        value = adapter(spec.output_of(None)).validate_python(value)
    except Exception as error:  # in an outage, an odd answer is better than none
        problem = "its fallback's answer does not fit the output type"
        workflow.logger.warning("guard %r: %s: %s", spec.name, problem, described(error))
    return _Answer(value, source, degraded=source == "fallback")


def _concluded(caller: Caller, answer: _Answer | None) -> Result[Any]:
    record = _record(caller, answer)
    if answer is None:
        # A codec covers the receipts, but not the message.
        raise Unrecovered(record.guard, record.receipts, _quotes=not caller.run.host.has_codec)
    return Result(
        value=answer.value,
        source=answer.source,
        route=answer.route,
        model=answer.model,
        degraded=answer.degraded,
        verdict=caller.call.verdict,
        receipts=list(record.receipts),
        spent=record.spent,
    )


def _record(caller: Caller, answer: _Answer | None) -> CallRecord:
    call, now = caller.call, workflow.time()
    record = CallRecord(
        guard=caller.spec.name,
        key=caller.key,
        at=now,
        source=answer.source if answer else None,
        route=answer.route if answer else None,
        degraded=answer is None or answer.degraded,
        spent=call.ledger.spent_by(now),
        receipts=call.receipts,
    )
    value = answer.value if answer else None
    caller.run.note(
        Note(
            record.guard,
            call_counts(record, call.plan.role, value),
            gated=record.was_gated,
            source=record.source or "none",
            key=caller.key,
            spared=tuple(caller.spared),
        ),
        caller.id,
    )
    if record.receipts and record.source != "skip":
        caller.run.journal.called(record, is_trouble=is_trouble(record, call.plan.role))
    caller.scope.called(record, call.plan.role, value)
    return record
