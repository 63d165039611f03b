"""The workflow that keeps one cap, pace or shared budget, and leases it to workers."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any, NoReturn

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from recloser.breakers.base import names
from recloser.breakers.circuit.wake_queue import Waiter
from recloser.breakers.limits.state import REWOUND, LimitState, Request
from recloser.breakers.views.limits import limit_page
from recloser.breakers.views.pages import as_markdown
from recloser.workflows.control.base import INTERNAL, has_been_reset, parsed
from recloser.workflows.control.breaker import wake
from recloser.workflows.control.posting import post

# Keys can outnumber a worker's cache, and then each lease costs a replay.
_LONGEST_HISTORY = 300


@workflow.defn(name=names.LIMIT_WORKFLOW, sandboxed=False)
class LimitWorkflow:
    @workflow.init
    def __init__(self, state: dict[str, Any]) -> None:
        self._state = LimitState.model_validate(state)
        self._changed = False
        self._jobs: set[asyncio.Task[None]] = set()
        self._posting: asyncio.Task[None] | None = None
        self._timer: tuple[float, asyncio.Task[None]] | None = None

    @workflow.run
    async def run(self, state: dict[str, Any]) -> None:
        """A Reset rewinds the count, so such a run ends. The next has the count from before."""
        self._write(self._state.but(last_used=workflow.time()))
        with contextlib.suppress(asyncio.CancelledError):  # which must not give back what is spent
            while not has_been_reset() and self._act(workflow.time()):
                await workflow.wait_condition(lambda: self._changed)
            return
        if not has_been_reset():
            self._continue_as_new()

    @workflow.update(name=names.LEASE_UPDATE, description=INTERNAL)
    def lease(self, request: dict[str, Any]) -> dict[str, Any]:
        state, answer = self._state.answer(Request.model_validate(request), workflow.time())
        self._write(state)
        return answer.to_wire()

    @lease.validator
    def check_lease(self, request: dict[str, Any]) -> None:
        asked = Request.model_validate(request)
        if (asked.turns if asked.terms.span else asked.slice) is None:
            raise ValueError("The request asks for nothing")
        if workflow.info().run_id != workflow.info().original_execution_run_id:
            raise ApplicationError("A run that was reset leases nothing", type=REWOUND)

    @workflow.signal(
        name=names.RAISE_SIGNAL, description="Allow more: {amount}. Optional: {reason, operator}"
    )
    def raise_amount(self, *payloads: Any) -> None:
        self._write(self._state.obey(payloads[0] if payloads else None, workflow.time()))

    @workflow.signal(name=names.PARK_SIGNAL, description=INTERNAL)
    def park(self, *payloads: Any) -> None:
        if waiter := parsed(Waiter, payloads):
            self._write(self._state.parking(waiter, workflow.time()))

    @workflow.query(description="Used, left, who spent it, and when it turns")
    def status(self, *_: Any) -> dict[str, Any]:
        return self._state.status(workflow.time()).to_wire()

    def _write(self, state: LimitState) -> None:
        """The memo changes in the same workflow task as a grant, so no termination parts them."""
        if state.for_memo() != self._state.for_memo():
            workflow.upsert_memo({names.TAG: state.for_memo().to_wire()})
        self._state, self._changed = state, True

    def _act(self, now: float) -> bool:
        """Carry out what the state has decided. False once the limit may retire."""
        state, woken = self._state.tick(now).release(now)
        self._write(state)
        self._changed = False
        for waiter in woken:
            self._start(wake(waiter))
        if state.outbox.is_due(now) and self._posting is None:
            self._posting = self._start(self._post())
        page = limit_page(state.status(now), [each.message for each in state.orders])
        workflow.set_current_details(as_markdown(page))
        if state.retires_at is not None and now >= state.retires_at and not self._jobs:
            return False
        # An alert under way would be sent again by the next run, so it gets time to arrive.
        longest = _LONGEST_HISTORY * (10 if self._jobs else 1)
        if workflow.info().get_current_history_length() > longest and not woken:
            self._continue_as_new()
        self._set_timer(now)
        return True

    def _continue_as_new(self) -> NoReturn:
        memo = {names.TAG: self._state.for_memo().to_wire()}
        workflow.continue_as_new(self._state.to_wire(), memo=memo)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        job = asyncio.create_task(work)
        self._jobs.add(job)
        job.add_done_callback(self._finished)
        return job

    def _finished(self, job: asyncio.Task[None]) -> None:
        self._jobs.discard(job)
        self._changed = True

    async def _post(self) -> None:
        tried = self._state.outbox
        served = await post(tried)
        self._posting = None
        outbox = self._state.outbox.after(tried.alerts, served, workflow.time())
        self._write(self._state.but(outbox=outbox))

    def _set_timer(self, now: float) -> None:
        retry = None if self._posting else self._state.outbox.alarm
        purposes = self._state.alarms | {"Try the alert again": retry}
        alarms = [(at, purpose) for purpose, at in purposes.items() if at is not None]
        if not alarms or (self._timer is not None and self._timer[0] <= min(alarms)[0]):
            return
        if self._timer is not None:
            self._timer[1].cancel()
        due, purpose = min(alarms)
        self._timer = due, asyncio.create_task(self._ring(max(0.05, due - now), purpose))

    async def _ring(self, seconds: float, purpose: str) -> None:
        await workflow.sleep(seconds, summary=purpose)
        self._timer, self._changed = None, True
