"""Starts the calls of a batch, as fast as its concurrency, its budget and an outage allow."""

import asyncio
import sys
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import ApplicationError

from recloser.breakers.base.snapshots import own_json
from recloser.breakers.base.text import brief
from recloser.breakers.call.receipts import Receipt, Result
from recloser.cli.output import console, say
from recloser.cli.rows import Row
from recloser.cli.serve.answers import Printed, Saved
from recloser.cli.serve.begun import Begun
from recloser.cli.serve.calling import Calls
from recloser.cli.serve.patience import Patience
from recloser.cli.serve.spending import BatchSpending
from recloser.cli.serve.summary import Summary
from recloser.workflows.guard.finishing import Unrecovered

_PAUSE = 1.0
_REMINDER_SECONDS = 15.0


class Dispatcher:
    def __init__(
        self,
        calls: Calls,
        answers: Printed | Saved,
        begun: Begun,
        spending: BatchSpending,
        summary: Summary,
        patience: Patience,
    ) -> None:
        self._calls, self._answers, self._spending = calls, answers, spending
        self._summary, self._patience, self._begun = summary, patience, begun
        self._pending: deque[Row] = deque()
        self._running: dict[asyncio.Task[None], str] = {}
        self._not_before = 0.0
        self._told_at: float | None = None

    async def run(self, rows: Sequence[Row], concurrency: int) -> None:
        self._pending.extend(rows)
        # If the first row is a probe, the others would all fall back while it runs.
        width = 1 if await self._calls.troubles() else concurrency
        bar = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        try:
            with Progress(*bar, console=console(stderr=True), redirect_stdout=False) as progress:
                done = progress.add_task("", total=self._summary.rows)
                while self._running or (self._pending and not self._spending.shortfall):
                    while len(self._running) < width and self._may_start():
                        self._start(self._pending.popleft())
                    if await self._some_ended():
                        width = concurrency
                    progress.update(done, completed=self._summary.ended)
        finally:
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)
            await self._calls.end(self._running.values())

    def _may_start(self) -> bool:
        if not self._pending or self._spending.shortfall:
            return False
        # In an outage, one call a second looks for its end.
        is_paused = self._is_waiting() and time.monotonic() < self._not_before
        return not is_paused and self._spending.has_room(len(self._running))

    def _is_waiting(self) -> bool:
        return self._patience.since is not None and not self._patience.has_run_out(time.monotonic())

    def _start(self, row: Row) -> None:
        id = self._calls.new_id(row)
        self._running[asyncio.create_task(self._call(row, id))] = id
        self._not_before = time.monotonic() + _PAUSE

    async def _some_ended(self) -> bool:
        if not self._running:
            await asyncio.sleep(self._not_before - time.monotonic())
            return False
        ended, _ = await asyncio.wait(self._running, timeout=_PAUSE, return_when="FIRST_COMPLETED")
        for task in ended:
            task.result()
            del self._running[task]
        return bool(ended)

    async def _call(self, row: Row, id: str) -> None:
        began = time.monotonic()
        result: Result[Any] | None = None
        receipts: Sequence[Receipt] = ()
        if self._patience.once:
            self._begun.add(row)
        try:
            result = await self._calls.make(row, id)
            self._summary.called(receipts := result.receipts, result.spent)
        except Unrecovered as error:
            self._summary.called(receipts := error.receipts, receipts[-1].criteria[0].spent)
            problem = error.message
        except (WorkflowFailureError, ApplicationError) as error:
            cause = error.cause if isinstance(error, WorkflowFailureError) else error
            problem = brief(getattr(cause, "message", cause))

        is_makeshift = result is None or (result.degraded and result.source != "route")
        if result is not None and result.source == "route":
            self._patience.answered(began)
        has_acted = result and result.source == "fallback" and self._calls.fallback_may_act
        if is_makeshift and id in self._spending.turned_away:
            self._pending.appendleft(row)
        elif (
            is_makeshift
            and self._patience.tries_again(row.line, receipts, time.monotonic())
            and not has_acted
        ):
            # Behind another row, whose answer would show that this one is at fault.
            self._pending.insert(1, row)
        elif result is None:
            self._summary.unanswered += 1
            say(f"line {row.line}: {problem}", sys.stderr)
            self._answers.add(row, None)
        else:
            line = result.model_dump(mode="json", by_alias=True, warnings=False, fallback=own_json)
            self._answers.add(row, line)
            self._summary.answered(line)
        is_known = result is not None or bool(receipts) or id in self._spending.turned_away
        if self._patience.once and is_known and not self._patience.may_have_acted(receipts):
            self._begun.discard(row)
        self._tell_of_waiting()

    def _tell_of_waiting(self) -> None:
        patience, now = self._patience, time.monotonic()
        if not self._is_waiting():
            if self._told_at is not None:
                lasts = f"no longer waiting for {patience.reason}"
                say("a route answers again" if patience.since is None else lasts, sys.stderr)
            self._told_at = None
        elif self._told_at is None or now - self._told_at >= _REMINDER_SECONDS:
            left = (patience.since or now) + patience.seconds - now
            say(f"waiting up to {left:.0f} s for {patience.reason} (see --wait)", sys.stderr)
            self._told_at = now
