"""The workflow that keeps one breaker's shared state."""

import contextlib
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError, FailureError

from recloser.breakers import machine, names
from recloser.breakers.books import BreakerBatch, BreakerBook, LeaseRequest
from recloser.breakers.incidents import Alert
from recloser.breakers.waves import Waiter
from recloser.workflows.keeper import Keeper, parsed

_INTERNAL = "Sent by recloser itself"


@workflow.defn(name=names.BREAKER_WORKFLOW, sandboxed=False)
class BreakerWorkflow(Keeper[BreakerBook]):
    @workflow.init
    def __init__(self, book: dict[str, Any]) -> None:
        super().__init__(BreakerBook.model_validate(book))

    @workflow.run
    async def run(self, book: dict[str, Any]) -> None:
        await self.keep()

    @workflow.signal(name=names.BATCH_SIGNAL, description=_INTERNAL)
    def take_batch(self, *payloads: Any) -> None:
        if batch := parsed(BreakerBatch, payloads):
            self.write(self.book.take(batch, workflow.time()))

    @workflow.signal(name=names.PARK_SIGNAL, description=_INTERNAL)
    def park(self, *payloads: Any) -> None:
        if waiter := parsed(Waiter, payloads):
            self.write(self.book.but(waves=self.book.waves.joined(waiter)))

    @workflow.signal(name=names.GROUP_SIGNAL, description=_INTERNAL)
    def group(self, *payloads: Any) -> None:
        if alert := parsed(Alert, payloads):
            self.write(self.book.but(grouping=self.book.grouping.add(alert, workflow.time())))

    @workflow.update(name=names.LEASE_UPDATE, description=_INTERNAL)
    def lease(self, request: dict[str, Any]) -> dict[str, Any]:
        self.check_lease(request)  # again: another request may have come in between
        asked = LeaseRequest.model_validate(request)
        breaker = machine.lease(self.book.breaker, asked.id, asked.seconds, workflow.time())
        self.write(self.book.but(breaker=breaker))
        return self.book.status.but(changes=()).to_wire()

    @lease.validator
    def check_lease(self, request: dict[str, Any]) -> None:
        """A request that is turned down here leaves nothing in the history."""
        breaker = self.book.breaker
        is_current = LeaseRequest.model_validate(request).generation == breaker.generation
        if not (is_current and breaker.probe_is_due(workflow.time())):
            raise ApplicationError("No probe is due")

    def act(self, now: float) -> None:
        self.book, woken = self.book.release(now)
        for waiter in woken:
            self.start_errand(_wake(waiter))


async def _wake(waiter: Waiter) -> None:
    with contextlib.suppress(FailureError):  # its workflow has ended
        handle = workflow.get_external_workflow_handle(waiter.workflow_id)
        await handle.signal(names.WAKE_SIGNAL, waiter.id)
