"""A parked call: it waits for a breaker to wake it, or for an operator's order."""

import contextlib
from functools import partial

from temporalio import workflow
from temporalio.exceptions import FailureError

from recloser.breakers.base import names
from recloser.breakers.base.faults import Fault
from recloser.breakers.base.snapshots import snapshot
from recloser.breakers.call.plan import Plan
from recloser.breakers.call.state import Call, Parking
from recloser.breakers.circuit.wake_queue import Waiter
from recloser.breakers.spec.guard import GuardSpec
from recloser.breakers.task.records import ParkedCall, ParkOrder
from recloser.temporal.events import WorkflowEvent
from recloser.workflows.run.asking import ask_for_output, ask_worker
from recloser.workflows.run.parking import ParkedSlot, is_live
from recloser.workflows.run.run import Run

# A breaker that was terminated has forgotten its waiters, so each also wakes by itself.
_FIRST_SELF_WAKE = 60.0


class Waiting(contextlib.ExitStack):
    """From its first wait until this is closed, the call is listed as parked and takes orders."""

    def __init__(self, spec: GuardSpec, run: Run) -> None:
        super().__init__()
        self._spec, self._run = spec, run
        self._slot: ParkedSlot | None = None

    async def order(self, call: Call) -> ParkOrder | None:
        """None if a breaker or the time woke the call."""
        assert call.parking is not None
        slot = self._slot = self._slot or self._listed(call, call.parking)
        if slot.order is None and call.parking.routes:
            await self._wait(call, call.parking, slot)
        elif slot.order is None and call.is_looping:  # no breaker can wake it
            slot.call, slot.awaited = slot.call.but(reason="tool_loop"), call.id
            await slot.wait(call.parking.until - workflow.time())
        order, slot.order = slot.order, None
        return order

    def _listed(self, call: Call, parking: Parking) -> ParkedSlot:
        parked = ParkedCall(
            workflow_id=workflow.info().workflow_id,
            call=call.id,
            guard=call.plan.guard,
            key=call.key,
            since=parking.since,
            until=parking.until,
            reason=call.receipts[-1].reason,
            service=self._run.host.service,
        )
        slot = ParkedSlot(parked, partial(self._checked, call.plan))
        self.enter_context(self._run.parked_calls.holding(slot))
        return slot

    async def _wait(self, call: Call, parking: Parking, slot: ParkedSlot) -> None:
        now, guard, routes = workflow.time(), call.plan.guard, parking.routes
        waiter = Waiter(
            id=self._run.new_id()[:16],
            workflow_id=slot.call.workflow_id,
            at=now,
            waited=now - parking.since,
            until=parking.until,
            stopped=False,
        )
        slot.awaited = waiter.id
        waiters = {route: waiter.but(stopped=route in call.stopped).to_wire() for route in routes}
        try:
            with contextlib.suppress(FailureError):
                await ask_worker(names.PARK_ACTIVITY, guard, call.key, waiters)
            self_wake = max(_FIRST_SELF_WAKE, waiter.waited) * (1 + self._run.chance.random())
            await slot.wait(min(self_wake, waiter.until - workflow.time()))
        finally:
            if is_live() and (slot.awaited is not None or len(routes) > 1):
                self._run.tell(WorkflowEvent(guard, key=call.key, unparked=waiter.id))

    async def _checked(self, plan: Plan, order: ParkOrder) -> ParkOrder:
        spec = self._spec
        if order.action == "fallback" and spec.fallback is None:
            raise ValueError(f"guard {spec.name!r} has no fallback")
        if order.action != "answer":
            return order
        if plan.has_validators:
            try:
                args = snapshot(order.answer), "the operator's"
                output = await ask_for_output(names.VALIDATE_ACTIVITY, spec.reference, *args)
            except FailureError as error:
                raise ValueError(error.message) from None
            return order.but(
                answer=output.value(workflow.payload_converter(), spec.output_of(None))
            )
        if isinstance(answer := spec.validated(None, order.answer), Fault):
            raise ValueError(f"it is no answer for guard {spec.name!r}: {answer.message}")
        return order.but(answer=answer)
