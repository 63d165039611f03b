"""A parked call: it waits for a breaker to wake it, or for an operator, and then tries again."""

import contextlib

from temporalio import workflow
from temporalio.exceptions import FailureError

from recloser.activities.links import Note
from recloser.activities.wire import Parcel
from recloser.breakers import names, recovery
from recloser.breakers.faults import Fault
from recloser.breakers.records import ParkedCall, ParkOrder
from recloser.breakers.waves import Waiter
from recloser.workflows.caller import Caller
from recloser.workflows.parking import Spot, is_live
from recloser.workflows.run import ask_worker

# A breaker that was terminated has forgotten its waiters, so each also wakes by itself.
_FIRST_SELF_WAKE = 60.0


async def wait_for_recovery(caller: Caller) -> Parcel | ParkOrder | None:
    """A route's answer, an operator's last word, or None if there is no use in waiting longer."""
    park, since = caller.call.plan.park, workflow.time()
    routes = recovery.worth_waiting_for(caller.call, caller.scope.ledgers, since)
    if park is None or not routes:
        return None
    until = since + min(park, recovery.time_left(caller.scope.ledgers, since))
    parked = ParkedCall(
        workflow_id=workflow.info().workflow_id,
        call=caller.id,
        guard=caller.spec.name,
        key=caller.key,
        since=since,
        until=until,
        reason=caller.call.receipts[-1].reason,
    )
    spot = Spot(parked, lambda order: _checked(caller, order))
    with caller.run.lot.holding(spot):
        while routes and workflow.time() < until:
            if spot.order is None:
                await _wait(caller, spot, routes)
            order, spot.order = spot.order, None
            if order is not None and order.action != "retry":
                return order
            if order is None and workflow.time() >= until:
                break
            earlier = len(caller.call.receipts)
            caller.call = recovery.resumed(caller.call, workflow.time(), afresh=order is not None)
            if (parcel := await caller.try_routes()) is not None:
                return parcel
            this_round = caller.call.but(receipts=caller.call.receipts[earlier:])
            routes = recovery.worth_waiting_for(this_round, caller.scope.ledgers, workflow.time())
        return spot.order if spot.order and spot.order.action != "retry" else None


async def _wait(caller: Caller, spot: Spot, routes: list[str]) -> None:
    now, guard = workflow.time(), caller.spec.name
    waiter = Waiter(
        id=caller.run.new_id()[:16],
        workflow_id=spot.call.workflow_id,
        at=now,
        waited=now - spot.call.since,
        until=spot.call.until,
        stopped=False,
    )
    spot.awaited = waiter.id
    waiters = {route: waiter.but(stopped=route in caller.stopped).to_wire() for route in routes}
    try:
        with contextlib.suppress(FailureError):
            await ask_worker(names.PARK_ACTIVITY, guard, caller.key, waiters)
        self_wake = max(_FIRST_SELF_WAKE, waiter.waited) * (1 + caller.run.chance.random())
        await spot.wait(min(self_wake, waiter.until - workflow.time()))
    finally:
        if is_live() and (spot.awaited is not None or len(routes) > 1):
            caller.run.note(Note(guard, key=caller.key, unparked=waiter.id))


def _checked(caller: Caller, order: ParkOrder) -> ParkOrder:
    if order.action == "fallback" and caller.spec.fallback is None:
        raise ValueError(f"guard {caller.spec.name!r} has no fallback")
    if order.action != "answer":
        return order
    answer = caller.spec.validated(None, order.answer)
    if isinstance(answer, Fault):
        raise ValueError(f"it is no answer for guard {caller.spec.name!r}: {answer.message}")
    return order.but(answer=answer)
