"""A covered call across Temporal's tries of its activity: how it goes on, and when it must not.

Each try is one round of `step`. These rules run on the worker, so they may change freely.
"""

from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import chain, repeat

from recloser.breakers.base.budget import Budget, Cost
from recloser.breakers.base.faults import ENDS_THE_CALL, FailureClass, Fault, Outcome, built_in
from recloser.breakers.base.values import Frozen
from recloser.breakers.call import recovery
from recloser.breakers.call.commands import Attempted, Event, Finish, News
from recloser.breakers.call.plan import AttemptRequest, AttemptResult, Plan, RoutePlan
from recloser.breakers.call.receipts import Receipt, chained
from recloser.breakers.call.shares import Share
from recloser.breakers.call.state import Call, Parking
from recloser.breakers.task.records import CallRecord

_ATTEMPTS_A_TRY = 3
# Temporal may retry without end. The first receipts say how the trouble began.
_CARRIED_RECEIPTS = 12
_PARKED_SECONDS, _LONGEST_PAUSE = 1.0, 30.0

LOST = Fault.of("timeout", "The activity timed out, or its worker was lost")


class Report(Frozen):
    """How a covered call stands, for its workflow and for Temporal's next try."""

    version: int = 1
    record: CallRecord
    # The most that one of its attempts has reserved or cost.
    dearest: Cost | None = None
    began: float = 0.0
    parking: Parking | None = None
    # Temporal's number for the try that wrote this.
    tried: int = 1
    # The route that was about to run. If no later report follows, that attempt was cut short.
    running: str | None = None


def resumed(plan: Plan, id: str, last: Report | None, now: float) -> Call:
    """The call at the start of a try. The cover's own budget spans all tries."""
    call = Call.begin(plan, id, None, now)
    if last is None:
        return call
    receipts = last.record.receipts[:_CARRIED_RECEIPTS]
    ledger = call.ledger.but(began=last.began, spent=last.record.spent)
    call = call.but(ledger=ledger, receipts=receipts)
    if last.parking is not None:
        parking = last.parking.but(earlier_receipts=len(receipts))
        call = recovery.resumed(call.but(parking=parking), now)
    names = [route.name for route in plan.routes]
    return call.but(at=names.index(last.running) if last.running in names else 0)


def for_one_try(call: Call, lost: int) -> Call:
    """With no limit on attempts, a try makes a guard's usual few, besides any that were `lost`."""
    if call.plan.budget.attempts is not None:
        return call
    attempts = max(_ATTEMPTS_A_TRY, len(call.plan.routes))
    budget = call.ledger.budget.but(attempts=call.ledger.spent.attempts + lost + attempts)
    plan = call.plan.but(budget=call.plan.budget.but(attempts=attempts))
    return call.but(plan=plan, ledger=call.ledger.but(budget=budget))


def after_losses(call: Call, lost: int, dearest: Cost | None) -> tuple[Call, News]:
    """Each try that ended with no word counts at its worst, and the last is news to `step`."""
    if not lost:
        return call, None
    most = call.worst_case(call.route, granted=call.route.max_tokens).as_cost
    cost = most if call.route.is_model else dearest or most
    for _ in range(lost - 1):
        call = recovery.charged(call, cost)
    return call, Attempted(AttemptResult(fault=LOST, cost=cost))


def event_of(call: Call, news: News, share: Share | None, loop: str | None, now: float) -> Event:
    """The news, with the workflow's budget as it then stands."""
    if share is None:
        return Event(news, now, (), loop=loop)
    spent = call.ledger.spent
    if isinstance(news, Attempted) and news.result.made_request:
        spent = spent.plus(news.result.cost)
    teaches = not call.ended and call.is_unbounded
    dearest = {call.priced_as: share.dearest} if teaches and share.dearest else {}
    return Event(news, now, share.ledgers_after(spent), dearest, loop=loop)


def is_temporals_turn(call: Call, has_run: bool, seconds_left: float) -> bool:
    """Whether the next attempt belongs to a later try. Temporal alone retries a plain activity."""
    is_retry = has_run and not call.route.is_model and call.parking is None
    return is_retry or seconds_left <= 0


def within_time_outs(request: AttemptRequest, route: RoutePlan) -> AttemptRequest:
    """With no time budget, a limit would otherwise have the call wait for its next period."""
    return request.but(allowance=min(request.allowance, 1.1 * (route.timeout + sum(request.later))))


def heard(call: Call, result: AttemptResult, was_failing: bool) -> AttemptResult:
    """A model that fails again is as good as stopped, if there is another to try."""
    return result.but(stopped=True) if result.fault and was_failing and call.untried else result


def pauses(parking: Parking, time_out: float, now: float) -> Iterator[float]:
    """Between a parked call's looks at its breakers. The first grows with the outage."""
    first = min(max(_PARKED_SECONDS, now - parking.since), _LONGEST_PAUSE, time_out / 4)
    return chain([first], repeat(min(first, _PARKED_SECONDS)))


def record_of(call: Call, finish: Finish | None, now: float, *, hides_words: bool) -> CallRecord:
    receipts = call.receipts
    if hides_words:
        bare = (each.but(message="", excerpt="", evidence=()) for each in receipts)
        receipts = reduce(chained, bare, tuple[Receipt, ...]())
    return CallRecord(
        guard=call.plan.guard,
        at=now,
        source=finish.source if finish else None,
        route=finish.result.route if finish and finish.result else None,
        degraded=finish is None or finish.degraded,
        spent=call.ledger.spent_by(now),
        receipts=receipts,
    )


def no_answer(call: Call) -> str:
    reasons = {each.route: each.reason for each in call.receipts}
    why = "; ".join(f"{name}: {reason}" for name, reason in reasons.items())
    return f"{call.plan.guard} has no answer ({why or 'it is waiting for a budget or a limit'})"


def hopeful_route(
    call: Call, budget: Budget, share: Share | None, stopped: Mapping[str, Fault], now: float
) -> str | None:
    """A route that a later try could get an answer from. With none, Temporal must not retry.

    `budget` is the cover's. `stopped` has the cause of each breaker that now stops traffic.
    """
    if call.parking is not None:
        return next(iter(call.parking.routes), None) if now < call.parking.until else None
    if call.receipts and _code(call.receipts[-1]) in ENDS_THE_CALL and call.plan.routes[0].is_model:
        return None
    last = {receipt.route: receipt for receipt in call.receipts}
    ledgers = (call.ledger.but(budget=budget), *event_of(call, None, share, None, now).tasks)
    broken = [name for name, cause in stopped.items() if _will_recur(cause)]
    for route in call.plan.routes:
        is_affordable = not recovery.exceeded(ledgers, call.worst_case(route), now=now)
        if is_affordable and route.name not in broken and _may_pass(last.get(route.name), route):
            return route.name
    return None


def is_too_late(share: Share | None, retry_at: float) -> bool:
    """Whether waiting for Temporal's next try would take the workflow past a deadline."""
    return share is not None and recovery.time_left(share.ledgers, retry_at) <= 0


def _will_recur(cause: Fault) -> bool:
    return cause.outcome is Outcome.NOOP or cause.failure_class is FailureClass.PERSISTENT


def _may_pass(receipt: Receipt | None, route: RoutePlan) -> bool:
    if receipt is None:
        return True
    code = _code(receipt)
    if code == "over_budget":
        return receipt.exceeded == "attempts"
    if receipt.outcome is Outcome.NOOP:
        return False
    if receipt.failure_class is FailureClass.FUNDAMENTAL:
        # An activity's own retry policy knows better than our guess: it may be polling a 404.
        return code == "unclassified" or (code is not None and not route.is_model)
    return receipt.failure_class is FailureClass.TRANSIENT


def _code(receipt: Receipt) -> str | None:
    return built_in(receipt.outcome, receipt.failure_class, receipt.reason)
