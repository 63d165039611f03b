"""What the breaker and scorecard workflows share: orders, alerts, the UI, and a bounded history.

Handlers change the state and return. The run loop does the waiting, and carries out whatever the
state has decided.
"""

import asyncio
from collections.abc import Coroutine
from datetime import timedelta
from typing import Any, Generic, NoReturn, TypeVar

from pydantic import BaseModel
from temporalio import workflow
from temporalio.common import RetryPolicy

from recloser.breakers.base import names
from recloser.breakers.circuit.memo import fitted
from recloser.breakers.circuit.state import ControlState, Handover
from recloser.breakers.circuit.status import Action, Order, Status
from recloser.breakers.views.pages import as_markdown, breaker_page, introduction
from recloser.temporal.memos import TASK_TIMEOUT
from recloser.workflows.control.posting import forward, post, send
from recloser.workflows.run.index import Index

S = TypeVar("S", bound=ControlState)
M = TypeVar("M", bound=BaseModel)

INTERNAL = "Sent by recloser itself"
# A worker that takes this workflow over replays its history first, so it is kept short.
_LONGEST_HISTORY = 1000
# Keys can outnumber a worker's cache, and then each batch costs a replay.
_LONGEST_KEYED_HISTORY = 100
# So can guards, so a run that has lasted this many seconds is held to the same length.
_SLOW_RUN = 600.0
_LARGEST_HISTORY = 4_000_000
_LETTERS_AT_ONCE = 50
# A change in these rewrites the memo. Replay depends on that, so a field may join the list
# only if it never changes in older histories.
_NEWS = (
    *("generation", "changes", "totals", "parked", "streak", "required_streak"),
    *("usual_latency", "instead", "shadow", "falling_back", "gateless", "ailing", "counted_keys"),
    *("next_probe", "is_suspected"),
)


def parsed(model: type[M], payloads: tuple[Any, ...]) -> M | None:
    """Anyone can send any signal from the UI, and none may fail the workflow."""
    try:
        return model.model_validate(payloads[0])
    except (ValueError, TypeError, IndexError):
        workflow.logger.warning("Ignored a signal that is not a %s", model.__name__)
        return None


def _patched_from_now(change: str) -> bool:
    """The SDK keeps its first answer for an id, which would hold a long run to the old rule."""
    return workflow.patched(f"{change}-{workflow.info().get_current_history_length()}")


def has_been_reset() -> bool:
    """The run's id is not in its history, so on replay only the patch's marker can tell."""
    info = workflow.info()
    may_be_reset = info.run_id != info.original_execution_run_id or workflow.unsafe.is_replaying()
    return may_be_reset and _patched_from_now("take-over-after-reset")


class ControlWorkflow(Generic[S]):
    def __init__(self, state: S, marks: tuple[Any, ...]) -> None:
        self.state = state
        self._bars_format_1 = names.FORMAT_2 in marks
        self._unread: list[tuple[Any, ...]] = []
        self._changed = True
        self._memo: dict[str, Any] = {}
        self._index = Index()
        self._timer: tuple[float, asyncio.Task[None]] | None = None
        self._jobs: set[asyncio.Task[None]] = set()
        self._is_posting = self._is_sending = False
        self._orders: list[Order] = []

    @workflow.signal(description="Close it now. Optional: {reason, operator}")
    def reset(self, *payloads: Any) -> None:
        self._obey("reset", payloads)

    @workflow.signal(description="Let the next call try. Optional: {reason, operator}")
    def probe(self, *payloads: Any) -> None:
        self._obey("probe", payloads)

    @workflow.signal(description="Stop all traffic. Optional: {duration, reason, operator}")
    def lock_out(self, *payloads: Any) -> None:
        self._obey("lock_out", payloads)

    @workflow.signal(name=names.MESSAGE_SIGNAL, description=INTERNAL)
    def message(self, *payloads: Any) -> None:
        """A signal's name and payload. Those that a worker of format 1 passed over are read late.

        It cannot replay the patch's marker, so from there on the run is left to later workers.
        """
        self._unread.append(payloads)
        self._bars_format_1 = self._bars_format_1 or _patched_from_now("format-2")
        while self._bars_format_1 and self._unread:
            match self._unread.pop(0):
                case (str(name), payload) if handler := workflow.get_signal_handler(name):
                    handler(payload)

    @workflow.query(description="State, cause, counts and recent transitions")
    def status(self, *_: Any) -> dict[str, Any]:
        return self.state.status.to_wire()

    @workflow.query(name=names.INCIDENT_QUERY, description="Asked by recloser itself")
    def incident(self, *_: Any) -> dict[str, Any]:
        return self.state.incident.to_wire()

    def write(self, state: S) -> None:
        # Ticking at every change gives each its alert, even when many signals arrive together.
        self.state = state.tick(workflow.time())
        self._changed = True

    async def serve(self) -> None:
        if not self.state.last_used:
            self.state = self.state.but(last_used=workflow.time())
        try:
            await self._serve_until_retired()
        except asyncio.CancelledError:
            # The UI's most prominent button must not lift a lock-out. A new run is not cancelled.
            await self._take_over_if_reset()
            self._continue_as_new()

    def _continue_as_new(self) -> NoReturn:
        memo = {names.TAG: fitted(Status.model_validate(self._memo))} if self._memo else {}
        args = [self.state.to_wire(), names.FORMAT_2]
        workflow.continue_as_new(args=args, memo=memo, task_timeout=TASK_TIMEOUT)

    async def _serve_until_retired(self) -> None:
        while True:
            await self._take_over_if_reset()
            self._changed = False
            now = workflow.time()
            self.state = self.state.tick(now)
            self.act(now)
            self._publish(self.state.status)
            retires_at = self.state.retires_at
            if retires_at is not None and now >= retires_at and not self._jobs:
                return
            if self._should_continue_as_new():
                self._continue_as_new()
            if self.state.outbox.is_due(now) and not self._is_posting:
                self._is_posting = True
                self.start_job(self._post())
            if self.state.letters and not self._is_sending:
                self._is_sending = True
                self.start_job(self._send())
            self._set_timer(now)
            await workflow.wait_condition(lambda: self._changed)

    async def _take_over_if_reset(self) -> None:
        """A Reset rewinds the state and repeats old orders, so go by the run that it replaced."""
        if not has_been_reset():
            return
        asking = workflow.start_local_activity(
            names.HANDOVER_ACTIVITY,
            start_to_close_timeout=timedelta(seconds=30),
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=10)),
        )
        # Unshielded, a request to cancel would fail the activity, and so end the workflow.
        if (answer := await asyncio.shield(asking)) is not None:
            handover = Handover.model_validate(answer)
            self.write(self.state.resuming(handover.status or Status.of(self.state.identity)))
            for order in (*handover.unheard, *self._orders[handover.copied :]):
                self.write(self.state.obey(order, workflow.time()))
        self._memo = {}
        self._publish(self.state.status)
        self._continue_as_new()

    def act(self, now: float) -> None:
        """A subclass's own part of each round."""

    @property
    def is_listed(self) -> bool:
        return True

    def start_job(self, work: Coroutine[Any, Any, None]) -> None:
        job = asyncio.create_task(work)
        self._jobs.add(job)
        job.add_done_callback(self._finished)

    def _finished(self, job: asyncio.Task[None]) -> None:
        self._jobs.discard(job)
        self._changed = True

    def _obey(self, action: Action, payloads: tuple[Any, ...]) -> None:
        order = Order.read(action, payloads[0] if payloads else None)
        self._orders.append(order)
        if self.state.status.lock and not _patched_from_now("lock-outs-hold"):
            order = order.but(by_glob=False, by_first_rules=True)
        self.write(self.state.obey(order, workflow.time()))

    async def _post(self) -> None:
        tried, identity = self.state.outbox, self.state.identity
        served = await (post(tried) if identity.key is None else forward(tried, identity))
        outbox = self.state.outbox.after(tried.alerts, served, workflow.time())
        for alert in tried.but(served=served).expired(workflow.time()):
            workflow.logger.error("Gave up on delivering an alert: %s", alert.text)
        self.state, self._is_posting = self.state.but(outbox=outbox), False

    async def _send(self) -> None:
        letters = self.state.letters[:_LETTERS_AT_ONCE]
        await send(letters)
        self.state = self.state.but(letters=self.state.letters[len(letters) :])
        self._is_sending = False

    def _publish(self, status: Status) -> None:
        if not self.is_listed:
            return
        page = breaker_page(status)
        if workflow.info().continued_run_id:  # the server carries no summary over
            page.insert(0, introduction(self.state.identity))
        workflow.set_current_details(as_markdown(page))
        memo = status.for_memo().to_wire()
        if any(memo[field] != self._memo.get(field) for field in _NEWS):
            self._memo = memo
            workflow.upsert_memo({names.TAG: fitted(status.for_memo())})
        if self.state.identity.indexed:
            self._index.show(status.condition, status.guard, status.reason)

    def _should_continue_as_new(self) -> bool:
        info = workflow.info()
        is_short = not self._jobs and (self.state.identity.key is not None or self._is_slow_run())
        fullness = max(
            info.get_current_history_length()
            / (_LONGEST_KEYED_HISTORY if is_short else _LONGEST_HISTORY),
            info.get_current_history_size() / _LARGEST_HISTORY,
        )
        # An alert under way would be sent again by the next run, so it gets time to arrive.
        return fullness > (5 if self._jobs else 1)

    def _is_slow_run(self) -> bool:
        info = workflow.info()
        return (
            self._bars_format_1
            and info.get_current_history_length() > _LONGEST_KEYED_HISTORY
            and workflow.time() > info.start_time.timestamp() + _SLOW_RUN
            and _patched_from_now("short-slow-runs")
        )

    def _set_timer(self, now: float) -> None:
        """Keep one timer. One that rings too early costs less than replacing it at every batch."""
        retry = None if self._is_posting else self.state.outbox.alarm
        purposes = self.state.alarms | {"Try the alert again": retry}
        alarms = [(at, purpose) for purpose, at in purposes.items() if at is not None]
        if not alarms:
            return
        due, purpose = min(alarms)
        if self._timer is not None and self._timer[0] <= due:
            return
        if self._timer is not None:
            self._timer[1].cancel()
        self._timer = due, asyncio.create_task(self._ring(max(0.05, due - now), purpose))

    async def _ring(self, seconds: float, purpose: str) -> None:
        await workflow.sleep(seconds, summary=purpose)
        self._timer, self._changed = None, True
