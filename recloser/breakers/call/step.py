"""A call's next step. The whole order is in this file:

1. The skip rule, then a fresh cached answer. The first relay that the call reaches checks both,
   so that a healthy call is one activity. A call that reaches none consults its own worker.
2. Each route in turn, with the retries and waits that `recovery` allows. A slow one goes last.
   An attempt that a limit makes wait sleeps until its turn, and leaves no receipt.
3. If the guard parks: a wait for a breaker or an operator, and then 2 again.
4. A stale cached answer.
5. The fallback.

A task that is stopped for a loop leaves its calls only 3, for an operator, and 5.

`step` has no clock, chance or I/O. A driver carries out each command, and brings back an event.
"""

from typing import TypeAlias

from recloser.breakers.base.budget import dearer
from recloser.breakers.base.faults import Fault, Outcome
from recloser.breakers.call import recovery
from recloser.breakers.call.commands import (
    Attempt,
    Attempted,
    AwaitRoom,
    Command,
    Consult,
    Consulted,
    Event,
    Finish,
    Fit,
    Park,
    Refuse,
    Sleep,
    Woken,
)
from recloser.breakers.call.plan import AttemptRequest, AttemptResult, Deadline
from recloser.breakers.call.receipts import Verdict
from recloser.breakers.call.state import Call, Fitted, Parking
from recloser.breakers.task.records import ParkOrder

Step: TypeAlias = tuple[Call, Command]

UNGUARDED = "unguarded"

_LOOK_AGAIN = 86400.0

_NO_RELAY = frozenset({"no_worker", "worker_lost", "unknown_route", "handed_back"})
# Receipts for what is no failure, but changes the answer.
_NOTES = {
    "cut_off": "The answer was cut off, and the guard allows that",
    "deadline_near": "The task's deadline is near, so no request was made",
    "clipped": "A tool result did not fit the context, so the model saw only its beginning",
    "context_cut": "Earlier turns did not fit the context, so the model did not see them",
    "later_route": "The cached answer is from a later route than the first",
}


def step(call: Call, event: Event) -> Step:
    match event.news:
        case None:
            return _next_try(call, event)
        case Fitted() as argument:
            return _attempt(call.but(argument=argument), event)
        case Attempted(result=AttemptResult(source="raised") as result):
            return recovery.charged(call, result.cost), Finish("raised")
        case Attempted(result=AttemptResult(fault=None) as result):
            return _answered(call, result, event.now)
        case Attempted() as attempt:
            return _next_try(_failed(call, attempt, event), event)
        case Consulted(result=AttemptResult(source="skip" | "cache") as result):
            return _answered(call, result, event.now)
        case Consulted(result=result):
            return _park(call.but(stale=result if result.source else call.stale), event)
        case Woken(order=order):
            return _woken(call, order, event)


def _next_try(call: Call, event: Event) -> Step:
    if call.ended:
        return _exhausted(call, event)
    if event.loop is not None:
        fault = Fault.of("tool_loop", f"The task is stopped: {event.loop}")
        return call, Refuse(AttemptResult(fault=fault))
    if call.wait:
        return call.but(wait=0.0, known=()), Sleep(call.wait)
    if call.known:
        passed = call.but(known=call.known[1:], spared=(*call.spared, call.route.name))
        return passed, Refuse(AttemptResult(fault=call.known[0], stopped=True))
    # A summary costs money, so none is made for an attempt that is sure to be refused.
    may_compress = (
        call.route.is_model
        and bool(event.tasks)
        and recovery.over_budget(call.but(argument=Fitted()), event.tasks, event.now) is None
    )
    return call, Fit(may_compress)


def _priced(call: Call, event: Event) -> Call:
    """The call as it stands now, with what its attempt would reserve."""
    if call.waits_since is not None:
        call = recovery.excused(call, event.now - call.waits_since).but(waits_since=None)
    known = [each for by in (event.dearest, call.plan.dearest) if (each := by.get(call.priced_as))]
    if known:
        call = call.but(dearest=dearer(known[0], known[-1]))
    return recovery.granted(call, event.tasks)


def must_wait_for_room(call: Call, event: Event) -> bool:
    """Whether only other calls' reservations are in the way of the next attempt."""
    if not event.tasks:
        return False
    call = _priced(call, event)
    is_held = recovery.exceeded(event.tasks, call.reservation, now=event.now, with_holds=True)
    return is_held is not None and recovery.over_budget(call, event.tasks, event.now) is None


def _attempt(call: Call, event: Event) -> Step:
    tasks, now = event.tasks, event.now
    if must_wait_for_room(call, event):
        longest = recovery.time_left((call.ledger, *tasks), now)
        if call.plan.is_patient:
            longest = min(recovery.time_left(tasks, now), _LOOK_AGAIN)
            call = call.but(waits_since=now if call.waits_since is None else call.waits_since)
        return call, AwaitRoom(max(longest, 0.01))
    call = _priced(call, event)
    if refusal := recovery.over_budget(call, tasks, now):
        return call, Refuse(AttemptResult(fault=refusal))
    allowance, later = recovery.allowance(call, tasks, now)
    earlier = [each.outcome for each in call.receipts if each.route == call.route.name]
    # Whoever runs this workflow serves its own queue too. Another queue may have no worker at all.
    is_own_queue = not any(
        each.task_queue or each.is_foreign for each in (call.route, *call.untried)
    )
    request = AttemptRequest(
        rules=call.plan.rules,
        guard=call.plan.guard,
        route=call.route.name,
        call=call.id,
        key=call.key,
        number=1 + len(earlier) - earlier.count(Outcome.REFUSED),
        hand_backs=call.hand_backs,
        topic=call.topic,
        ordinal=len(call.receipts),
        issued=now,
        allowance=allowance,
        later=later,
        grace=recovery.patience(call, tasks, now) if is_own_queue else 0.0,
        first=not call.is_checked,
        wants_stale=call.stale is None,
        counted_in=call.counted.get(call.route.name),
        most_tokens=min(filter(None, (call.argument.most_tokens, call.granted)), default=None),
        token_usd=call.token_usd,
        reserved=call.reservation.as_cost,
        priced_as=call.priced_as,
        is_unbounded=call.is_unbounded,
        deadline=Deadline.nearest(tasks, now),
        shared=event.shared,
        has_waited=call.has_waited,
        without_schema=any(fault.code == "schema_refused" for fault in call.faults),
        may_move=call.plan.rules > 1 and bool(call.untried) and call.route.name not in call.slow,
    )
    return call, Attempt(request)


def _failed(call: Call, attempt: Attempted, event: Event) -> Call:
    result, route = attempt.result, call.route.name
    fault = result.fault
    assert fault is not None
    call = recovery.excused(call, result.excused).but(stale=attempt.stale or call.stale)
    if recovery.hands_back(call, fault, event.tasks, event.now):
        wait = recovery.hand_back_wait(call.hand_backs)
        return call.but(hand_backs=call.hand_backs + 1, wait=wait, known=(), granted=None)
    if result.route is not None and fault.code not in _NO_RELAY:
        call = call.but(is_checked=True)
    turn = fault.retry_after if fault.code == "paced" else None
    if turn and turn < recovery.time_left((call.ledger, *event.tasks), event.now):
        return call.but(wait=turn, has_waited=True, known=(), granted=None)
    call = call.but(has_waited=False)
    if fault.counts_against_breaker:
        call = call.but(counted={**call.counted, route: result.generation})
    if result.stopped:
        call = call.but(stopped=call.stopped | {route})
    if fault.code == "slow" and route not in call.slow:  # a late answer is still better than none
        plan = call.plan.but(routes=(*call.plan.routes, call.route))
        call = call.but(plan=plan, slow=call.slow | {route})
    was_withdrawn = fault.code == "locked_out" and call.stale and call.stale.route == route
    if was_withdrawn and call.plan.rules > 1:
        call = call.but(stale=attempt.stale)
    return recovery.failed(
        call,
        fault,
        result.cost,
        event.tasks,
        now=event.now,
        jitter=attempt.jitter,
        stopped=result.stopped,
        elsewhere=result.elsewhere,
    )


def _exhausted(call: Call, event: Event) -> Step:
    """No route answered in this round."""
    if call.is_looping:
        call = call.but(stale=None)  # a cached answer would keep the loop going
        return _park(call, event)
    if call.plan.has_shortcuts and not call.is_checked and call.parking is None:
        deadline = Deadline.nearest(event.tasks, event.now)
        return call, Consult(hurried=deadline is not None and deadline.is_near(None))
    return _park(call, event)


def _park(call: Call, event: Event) -> Step:
    tasks, now = event.tasks, event.now
    if call.plan.park is None:
        return _last_resort(call, now)
    until = now + min(call.plan.park, recovery.time_left(tasks, now))
    parking = call.parking or Parking(since=now, until=until)
    if call.is_looping:
        return call.but(parking=parking.but(routes=())), Park()
    this_round = call.but(receipts=call.receipts[parking.earlier_receipts :])
    routes = recovery.worth_waiting_for(this_round, tasks, now)
    if not routes and call.parking is None:
        return _last_resort(call, now)
    # With nothing to wait for, it still takes an order that came during the round.
    return call.but(
        parking=parking.but(routes=tuple(routes if now < parking.until else ()))
    ), Park()


def _woken(call: Call, order: ParkOrder | None, event: Event) -> Step:
    parking = call.parking
    assert parking is not None
    if order is not None and order.action != "retry":
        return _obeyed(call, order, event.now)
    may_retry = bool(parking.routes) or (call.is_looping and order is not None)
    if not may_retry or (order is None and event.now >= parking.until):
        return _last_resort(call, event.now)
    call = call.but(parking=parking.but(earlier_receipts=len(call.receipts)))
    return _next_try(recovery.resumed(call, event.now, afresh=order is not None), event)


def _obeyed(call: Call, order: ParkOrder, now: float) -> Step:
    words = f"{order.operator or 'An operator'} chose {order.action}"
    message = f"{words}: {order.reason}" if order.reason else words
    reason, verdict = f"operator_{order.action}", Verdict.IRREVERSIBLE_ABANDON
    call = recovery.noted(call, Outcome.REFUSED, reason, message, verdict, now)
    if order.action == "answer":
        return call, Finish("operator", answer=order.answer)
    return call, Finish("fallback" if order.action == "fallback" else "nowhere")


def _last_resort(call: Call, now: float) -> Step:
    return _answered(call, call.stale, now) if call.stale else (call, Finish("fallback"))


def _answered(call: Call, result: AttemptResult, now: float) -> Step:
    """A worker gave an answer or a skip."""
    if result.source in ("skip", "cache") and not call.ledger.spent.attempts:
        call = call.but(receipts=(), spared=())  # no route was needed, so none refused
    if result.source == "skip":
        reason = result.note or "skipped"
        message = result.note_message or _NOTES.get(reason, "The guard's skip rule applied")
        call = recovery.noted(call, Outcome.REFUSED, reason, message, Verdict.NO_DEGRADATION, now)
        return call, Finish("fallback", "skip", degraded=False)

    if result.note == UNGUARDED:
        call = recovery.noted(call, Outcome.OK, UNGUARDED, result.note_message, call.verdict, now)
    if result.source == "route":
        call = recovery.charged(call, result.cost)
    shortfalls = _shortfalls(call, result)
    for reason in shortfalls:
        call = recovery.noted(call, Outcome.OK, reason, _NOTES[reason], call.verdict, now)
    if result.note in _NOTES:
        outcome = Outcome.NOOP if result.note == "cut_off" else Outcome.REFUSED
        verdict = Verdict.RECOVERY_CRITERION_EXCEEDED
        call = recovery.noted(call, outcome, result.note, _NOTES[result.note], verdict, now)

    is_whole = result.note not in _NOTES and result.route == call.plan.routes[0].name
    degraded = result.source == "stale" or (result.source == "route" and not is_whole)
    degraded |= bool(shortfalls) and call.plan.rules > 1
    return call, Finish(
        "worker", "route" if result.source == "route" else "cache", degraded, result
    )


def _shortfalls(call: Call, result: AttemptResult) -> list[str]:
    if call.plan.rules < 2 or result.source == "stale":
        return ["clipped"] if result.source == "route" and call.argument.was_clipped else []
    found = {
        "context_cut": call.argument.was_cut,
        "clipped": call.argument.was_clipped,
        "later_route": result.source == "cache" and result.route != call.plan.routes[0].name,
    }
    return [reason for reason, applies in found.items() if applies]
