"""The workflow that keeps one breaker's shared state."""

import contextlib
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError, FailureError

from recloser.breakers.base import names
from recloser.breakers.circuit import machine
from recloser.breakers.circuit.alerts.incidents import Alert
from recloser.breakers.circuit.providers.letters import Directive
from recloser.breakers.circuit.state import BreakerBatch, BreakerState, LeaseRequest
from recloser.breakers.circuit.wake_queue import Waiter
from recloser.workflows.control.base import INTERNAL, ControlWorkflow, parsed


@workflow.defn(name=names.BREAKER_WORKFLOW, sandboxed=False)
class BreakerWorkflow(ControlWorkflow[BreakerState]):
    @workflow.init
    def __init__(self, state: dict[str, Any], *marks: Any) -> None:
        super().__init__(BreakerState.model_validate(state), marks)

    @workflow.run
    async def run(self, state: dict[str, Any], *marks: Any) -> None:
        await self.serve()

    @workflow.signal(name=names.BATCH_SIGNAL, description=INTERNAL)
    def take_batch(self, *payloads: Any) -> None:
        if batch := parsed(BreakerBatch, payloads):
            self.write(self.state.take(batch, workflow.time()))

    @workflow.signal(name=names.PARK_SIGNAL, description=INTERNAL)
    def park(self, *payloads: Any) -> None:
        if waiter := parsed(Waiter, payloads):
            self.write(self.state.but(waves=self.state.waves.joined(waiter)))

    @workflow.signal(name=names.GROUP_SIGNAL, description=INTERNAL)
    def group(self, *payloads: Any) -> None:
        if alert := parsed(Alert, payloads):
            self.write(self.state.group(alert, workflow.time()))

    @workflow.signal(name=names.DIRECT_SIGNAL, description=INTERNAL)
    def follow(self, *payloads: Any) -> None:
        if directive := parsed(Directive, payloads):
            self.write(self.state.follow(directive, workflow.time()))

    @workflow.update(name=names.LEASE_UPDATE, description=INTERNAL)
    def lease(self, request: dict[str, Any]) -> dict[str, Any]:
        self.check_lease(request)  # again: another request may have come in between
        asked = LeaseRequest.model_validate(request)
        breaker = machine.lease(self.state.breaker, asked.id, asked.seconds, workflow.time())
        self.write(self.state.but(breaker=breaker))
        return self.state.status.but(changes=()).to_wire()

    @lease.validator
    def check_lease(self, request: dict[str, Any]) -> None:
        """A request that is turned down here leaves nothing in the history."""
        breaker = self.state.breaker
        is_current = LeaseRequest.model_validate(request).generation == breaker.generation
        if not (is_current and breaker.probe_is_due(workflow.time())):
            raise ApplicationError("No probe is due")

    def act(self, now: float) -> None:
        self.state, woken = self.state.release(now)
        for waiter in woken:
            self.start_job(wake(waiter))


async def wake(waiter: Waiter) -> None:
    with contextlib.suppress(FailureError):  # its workflow has ended
        handle = workflow.get_external_workflow_handle(waiter.workflow_id)
        await handle.signal(names.WAKE_SIGNAL, waiter.id)
