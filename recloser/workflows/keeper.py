"""What the breaker and scorecard workflows share: orders, alerts, the UI, and a bounded history.

Handlers change the book and return. The run loop does the waiting, and carries out whatever the
book has decided.
"""

import asyncio
from collections.abc import Coroutine
from datetime import timedelta
from typing import Any, Generic, TypeVar

from pydantic import BaseModel
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from recloser.breakers import names
from recloser.breakers.books import Book
from recloser.breakers.incidents import Alert
from recloser.breakers.pages import as_markdown, breaker_page
from recloser.breakers.status import Action, Order, Status
from recloser.workflows.index import Index

B = TypeVar("B", bound=Book)
M = TypeVar("M", bound=BaseModel)

# A worker that takes this workflow over replays its history first, so it is kept short.
_LONGEST_HISTORY = 1000
_LARGEST_HISTORY = 4_000_000


def parsed(model: type[M], payloads: tuple[Any, ...]) -> M | None:
    """Anyone can send any signal from the UI, and none may fail the workflow."""
    try:
        return model.model_validate(payloads[0])
    except (ValueError, TypeError, IndexError):
        workflow.logger.warning("Ignored a signal that is not a %s", model.__name__)
        return None


async def deliver(activity: str, *args: Any, summary: str) -> None:
    await workflow.execute_activity(
        activity,
        args=args,
        summary=summary,
        start_to_close_timeout=timedelta(seconds=15),
        schedule_to_close_timeout=timedelta(days=1),
        retry_policy=RetryPolicy(backoff_coefficient=1.5, maximum_interval=timedelta(minutes=5)),
    )


class Keeper(Generic[B]):
    def __init__(self, book: B) -> None:
        self.book = book
        self._changed = True
        self._memo: dict[str, Any] = {}
        self._index = Index()
        self._timer: tuple[float, asyncio.Task[None]] | None = None
        self._errands: set[asyncio.Task[None]] = set()
        self._delivering: set[str] = set()

    @workflow.signal(description="Close it now. Optional: {reason, operator}")
    def reset(self, *payloads: Any) -> None:
        self._obey("reset", payloads)

    @workflow.signal(description="Let the next call try. Optional: {reason, operator}")
    def probe(self, *payloads: Any) -> None:
        self._obey("probe", payloads)

    @workflow.signal(description="Stop all traffic. Optional: {duration, reason, operator}")
    def lock_out(self, *payloads: Any) -> None:
        self._obey("lock_out", payloads)

    @workflow.query(description="State, cause, counts and recent transitions")
    def status(self, *_: Any) -> dict[str, Any]:
        return self.book.status.to_wire()

    def write(self, book: B) -> None:
        # Ticking at every change gives each its alert, even when many signals arrive together.
        self.book = book.tick(workflow.time())
        self._changed = True

    async def keep(self) -> None:
        if not self.book.last_used:
            self.book = self.book.but(last_used=workflow.time())
        while True:
            self._changed = False
            now = workflow.time()
            self.book = self.book.tick(now)
            self.act(now)
            for alert in self.book.outbox:
                if alert.id not in self._delivering:
                    self._delivering.add(alert.id)
                    self.start_errand(self._post(alert))
            self._publish(self.book.status)
            retires_at = self.book.retires_at
            if retires_at is not None and now >= retires_at and not self._errands:
                return
            if self._should_continue_as_new():
                memo = {names.TAG: self._memo} if self._memo else {}
                workflow.continue_as_new(self.book.to_wire(), memo=memo)
            self._set_timer(now)
            await workflow.wait_condition(lambda: self._changed)

    def act(self, now: float) -> None:
        """A subclass's own part of each round."""

    @property
    def is_listed(self) -> bool:
        return True

    def start_errand(self, work: Coroutine[Any, Any, None]) -> None:
        errand = asyncio.create_task(work)
        self._errands.add(errand)
        errand.add_done_callback(self._finished)

    def _finished(self, errand: asyncio.Task[None]) -> None:
        self._errands.discard(errand)
        self._changed = True

    def _obey(self, action: Action, payloads: tuple[Any, ...]) -> None:
        order = Order.read(action, payloads[0] if payloads else None)
        self.write(self.book.obey(order, workflow.time()))

    async def _post(self, alert: Alert) -> None:
        identity, summary = self.book.identity, f"Alert: {alert.kind.replace('_', ' ')}"
        try:
            if identity.key is None:
                await deliver(names.ALERT_ACTIVITY, alert.to_wire(), summary=summary)
            else:
                args = identity.to_wire(), alert.to_wire()
                await deliver(names.FORWARD_ACTIVITY, *args, summary=f"{summary}, to be grouped")
        except ActivityError:
            workflow.logger.error("Gave up on delivering an alert: %s", alert.text)
        self._delivering.discard(alert.id)
        self.book = self.book.but(outbox=tuple(a for a in self.book.outbox if a.id != alert.id))

    def _publish(self, status: Status) -> None:
        if not self.is_listed:
            return
        workflow.set_current_details(as_markdown(breaker_page(status)))
        memo = status.but(changes=status.changes[-1:]).to_wire()
        if memo != self._memo:
            self._memo = memo
            workflow.upsert_memo({names.TAG: memo})
        if self.book.identity.indexed:
            reason = status.cause.reason if status.cause else None
            self._index.show(str(status.state), status.guard, reason)

    def _should_continue_as_new(self) -> bool:
        info = workflow.info()
        fullness = max(
            info.get_current_history_length() / _LONGEST_HISTORY,
            info.get_current_history_size() / _LARGEST_HISTORY,
        )
        # An alert under way would be sent again by the next run, so it gets time to arrive.
        return fullness > (5 if self._errands else 1)

    def _set_timer(self, now: float) -> None:
        """Keep one timer. One that rings too early costs less than replacing it at every batch."""
        alarms = [(at, purpose) for purpose, at in self.book.alarms.items() if at is not None]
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
