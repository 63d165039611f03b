"""The verdict on a failed attempt: retry, move on, or stop. `step` acts on it.

Every step either uses an attempt, moves to a later route, or waits at least half a second of a
finite deadline, so a call always ends. The machine owns the call's ledger; those of enclosing
tasks are shared with other calls, and are passed in as they stand.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from recloser.breakers.base.budget import Cost, Ledger, Limit, Reservation
from recloser.breakers.base.faults import (
    CUT_SHORT,
    ENDS_THE_CALL,
    TIMEOUTS,
    FailureClass,
    Fault,
    Outcome,
    built_in,
)
from recloser.breakers.base.values import LONGEST
from recloser.breakers.call.plan import SHORTEST_ANSWER, RoutePlan
from recloser.breakers.call.receipts import Receipt, StopCriteria, Verdict, chained
from recloser.breakers.call.state import REPAIRABLE, Call
from recloser.breakers.call.timing import share_of

_FIRST_WAIT, _LONGEST_WAIT = 0.5, 30.0
# A provider that asks for longer is left for the next route, if there is one.
_PATIENCE = 5.0
_LONGEST_BACKLOG = 3600.0
# How often a call asks again after these refusals, in the hope of another worker.
MOST_HAND_BACKS = {"unknown_route": 16, "handed_back": 32}


class _Decision(NamedTuple):
    verdict: Verdict
    evidence: tuple[str, ...] = ()
    exceeded: Limit | None = None
    retry_in: float | None = None


def exceeded(
    ledgers: Sequence[Ledger], *more: Reservation, now: float, with_holds: bool = False
) -> Limit | None:
    limits = (ledger.exceeded_by(*more, now=now, with_holds=with_holds) for ledger in ledgers)
    return next(filter(None, limits), None)


def time_left(ledgers: Sequence[Ledger], now: float) -> float:
    moments = (ledger.last_moment for ledger in ledgers)
    return min((moment - now for moment in moments if moment is not None), default=LONGEST)


def allowance(call: Call, tasks: Sequence[Ledger], now: float) -> tuple[float, tuple[float, ...]]:
    """The seconds for the next attempt, and the time-outs of the routes that must share them."""
    left = time_left((call.ledger, *tasks), now)
    later = tuple(route.timeout for route in call.untried)
    if call.plan.rules < 2:
        return left / (1 + len(later)), ()
    if all(route.task_queue == call.route.task_queue for route in call.untried):
        return left, later  # giving up on the queue would only lead to the back of it
    return share_of(left, left, later), ()


def patience(call: Call, tasks: Sequence[Ledger], now: float) -> float:
    """How much longer than its own time the call may wait behind other work."""
    if not call.plan.is_patient:
        return 0.0
    own = time_left((call.ledger, *tasks), now)
    return min(_LONGEST_BACKLOG, time_left(tasks, now) - own)


def excused(call: Call, seconds: float) -> Call:
    budget = call.ledger.budget
    if not seconds or budget.time is None:
        return call
    return call.but(ledger=call.ledger.but(budget=budget.but(time=budget.time + seconds)))


def granted(call: Call, tasks: Sequence[Ledger]) -> Call:
    """Give an elastic route the longest answer that leaves the untried routes their shortest."""
    route, call = call.route, call.but(granted=None)
    if not route.is_elastic or route.max_tokens is None:
        return call
    needs = [call.reservation, *(call.worst_case(each) for each in call.untried)]
    more = float(route.max_tokens - SHORTEST_ANSWER)
    rates = route.rates(call.input_bytes, repair=call.repair is not None)
    for ledger in (call.ledger, *tasks):
        budget, costs = ledger.budget, [ledger.spent, *needs]
        if budget.tokens is not None:
            more = min(more, budget.tokens - sum(cost.tokens for cost in costs))
        if budget.usd is not None and rates and rates[1]:
            spare = budget.usd - math.fsum(cost.usd or 0.0 for cost in costs)
            more = min(more, spare * 1e6 / rates[1])
    return call.but(granted=SHORTEST_ANSWER + max(0, int(more)))


def hands_back(call: Call, fault: Fault, tasks: Sequence[Ledger], now: float) -> bool:
    """Whether to ask again, with no receipt, because another worker may serve the route."""
    if call.plan.rules < 2 or call.hand_backs >= MOST_HAND_BACKS.get(fault.code or "", 0):
        return False
    # Most of the time stays for the attempt itself, and for the later routes.
    return 4 * hand_back_wait(call.hand_backs) < time_left((call.ledger, *tasks), now)


def hand_back_wait(hand_backs: int) -> float:
    """The first few go at once, since the next poller is likely to be another worker."""
    return 0.0 if hand_backs < 8 else min(0.05 * 2.0 ** (hand_backs - 8), 1.0)


def over_budget(call: Call, tasks: Sequence[Ledger], now: float) -> Fault | None:
    """The refusal of the next attempt, if what is already spent leaves no room for it."""
    worst = call.reservation
    limit = exceeded((call.ledger, *tasks), worst, now=now)
    if limit is None:
        return None
    needs = {
        "attempts": "No attempt is left",
        "time": "No time is left",
        "usd": f"The attempt may cost ${worst.usd or 0:.6f}, and too little is left",
        "tokens": f"The attempt may use {worst.tokens} tokens, and too few are left",
    }
    return Fault.of("over_budget", f"{needs[limit]} in the budget")


def charged(call: Call, cost: Cost) -> Call:
    return call.but(ledger=call.ledger.but(spent=call.ledger.spent.plus(cost)))


def failed(
    call: Call,
    fault: Fault,
    cost: Cost,
    tasks: Sequence[Ledger],
    *,
    now: float,
    jitter: float,
    stopped: bool = False,
    elsewhere: bool = False,
) -> Call:
    """Record a failed or refused attempt, and decide what comes next.

    `tasks` already include `cost`. `jitter` is from 0 to 1. `stopped` says that the route's
    breaker now stops traffic, and `elsewhere` that another worker may not fail so.
    """
    expected = call.reservation.as_cost
    if fault.made_request:
        call = charged(call, cost)
    call = call.but(faults=(*call.faults, fault), hand_backs=0, granted=None)
    ledgers = (call.ledger, *tasks)
    decision = _decide(call, fault, ledgers, now, jitter, stopped, elsewhere)
    receipt = Receipt(
        **dict(fault),
        route=call.route.name,
        evidence=decision.evidence,
        expected_cost=expected,
        cost=cost,
        criteria=_criteria(ledgers, now),
        exceeded=decision.exceeded,
        verdict=decision.verdict,
        at=now,
    )
    call = call.but(receipts=chained(call.receipts, receipt))
    if decision.retry_in is not None:
        return call.but(wait=decision.retry_in)
    goes_on = decision.verdict is Verdict.RECOVERABLE_ATTEMPT
    at = call.at + 1 if goes_on else len(call.plan.routes)
    return call.but(at=at, faults=(), wait=0.0, dearest=None)


def noted(
    call: Call, outcome: Outcome, reason: str, message: str, verdict: Verdict, now: float
) -> Call:
    """Add a receipt for something other than a failed attempt, such as a skip."""
    receipt = Receipt(
        route=None if call.ended or outcome is Outcome.REFUSED else call.route.name,
        outcome=outcome,
        failure_class=None,
        reason=reason,
        message=message,
        criteria=_criteria((call.ledger,), now),
        verdict=verdict,
        at=now,
    )
    return call.but(receipts=chained(call.receipts, receipt))


def worth_waiting_for(call: Call, tasks: Sequence[Ledger], now: float) -> list[str]:
    """The routes that failed in a way that time can mend, and that the budgets can still pay."""
    last = {receipt.route: receipt for receipt in call.receipts}
    ledgers = (resumed(call, now).ledger, *tasks)
    routes = []
    for route in call.plan.routes:
        if (receipt := last.get(route.name)) is None:
            continue
        if _must_stop(call, route, receipt):
            return []
        affordable = exceeded(ledgers, call.worst_case(route), now=now) is None
        finds_nothing = receipt.outcome is Outcome.NOOP and not route.is_model
        hopeless = receipt.failure_class is FailureClass.FUNDAMENTAL or finds_nothing
        if affordable and not hopeless:
            routes.append(route.name)
    return routes


def resumed(call: Call, now: float, *, afresh: bool = False) -> Call:
    """A parked call's next round: attempts and time begin again, dollars and tokens if `afresh`."""
    allowed, spent = call.plan.budget, call.ledger.spent
    used = {"attempts": spent.attempts, "time": now - call.ledger.began}
    if afresh:
        used |= {"usd": spent.usd or 0.0, "tokens": spent.tokens}
    limits = {
        name: limit + amount
        for name, amount in used.items()
        if (limit := getattr(allowed, name)) is not None
    }
    ledger = call.ledger.but(budget=call.ledger.budget.but(**limits))
    return call.but(known=(), stopped=frozenset(), ledger=ledger, at=0, faults=(), wait=0.0)


def _criteria(ledgers: Sequence[Ledger], now: float) -> tuple[StopCriteria, ...]:
    return tuple(StopCriteria(budget=each.budget, spent=each.spent_by(now)) for each in ledgers)


def _decide(
    call: Call,
    fault: Fault,
    ledgers: Sequence[Ledger],
    now: float,
    jitter: float,
    stopped: bool,
    elsewhere: bool,
) -> _Decision:
    if _must_stop(call, call.route, fault):
        return _Decision(Verdict.IRREVERSIBLE_ABANDON)

    later = [call.worst_case(route) for route in call.untried]
    later_limits = [exceeded(ledgers, worst, now=now) for worst in later]
    affordable = [worst for worst, limit in zip(later, later_limits, strict=True) if not limit]
    evidence = tuple(f"untried route {route.name}" for route in call.untried)
    limit = next(filter(None, later_limits), None)

    if fault.code == "over_budget":
        limit = exceeded(ledgers, call.reservation, now=now) or "time"
        evidence = (f"untried route {call.route.name}", *evidence)
    elif (is_transient := _may_retry(call, fault, stopped, is_last=not affordable)) or elsewhere:
        wait = _wait(call, fault, jitter) if is_transient else 0.0
        evidence = ("transient failure" if is_transient else "untried worker", *evidence)
        # A retry leaves the untried routes what they need.
        limit = exceeded(ledgers, call.reservation, *affordable, now=now + wait)
        if limit is None and (not affordable or (fault.retry_after or 0) <= _PATIENCE):
            evidence = (*evidence, f"a wait of {wait:.1f} s fits the deadline")
            return _Decision(Verdict.RECOVERABLE_ATTEMPT, evidence, retry_in=wait)

    if affordable:
        own_limit = limit if fault.code == "over_budget" else None
        return _Decision(Verdict.RECOVERABLE_ATTEMPT, evidence, own_limit)
    if evidence:
        return _Decision(Verdict.RECOVERY_CRITERION_EXCEEDED, evidence, limit)
    return _Decision(Verdict.IRREVERSIBLE_ABANDON)


def _must_stop(call: Call, route: RoutePlan, fault: Fault | Receipt) -> bool:
    """Whether no route at all may be tried after this fault."""
    code = built_in(fault.outcome, fault.failure_class, fault.reason)
    # An activity can fail in any way after its effect, even with a 429 from a later step.
    may_have_acted = fault.outcome is not Outcome.REFUSED
    if call.plan.rules < 2:
        may_have_acted = fault.outcome is Outcome.NOOP or code in CUT_SHORT
    return code in ENDS_THE_CALL or (may_have_acted and not route.idempotent)


def _may_retry(call: Call, fault: Fault, stopped: bool, *, is_last: bool) -> bool:
    if fault.failure_class is not FailureClass.TRANSIENT:
        return False
    if fault.outcome is Outcome.REFUSED:
        return fault.code == "paused" and is_last
    if stopped:
        return fault.code == "throttled" and is_last
    if fault.outcome is Outcome.NOOP and not call.route.is_model:
        return False  # the same search finds the same nothing
    if any(earlier.reason in REPAIRABLE for earlier in call.faults[:-1]):
        return fault.outcome is Outcome.ERROR and is_last  # one repair, if it reached the model
    return is_last or fault.code not in TIMEOUTS


def _wait(call: Call, fault: Fault, jitter: float) -> float:
    if fault.code == "schema_refused":
        return 0.0  # the next request is a different one
    backoff = min(_FIRST_WAIT * 2.0 ** min(len(call.faults) - 1, 10), _LONGEST_WAIT)
    return max(backoff, fault.retry_after or 0.0) + backoff * jitter / 2
