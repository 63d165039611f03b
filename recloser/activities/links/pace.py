"""A worker's link to one pace: attempts use its standing share, or else are given turns."""

import asyncio
import time
import uuid
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from temporalio.client import Client

from recloser.activities.links.leasing import Demand, LimitLink, Settle, signalled
from recloser.breakers.base.faults import Fault
from recloser.breakers.limits.limit import ROUNDING, Terms
from recloser.breakers.limits.pace import (
    SHARE_SECONDS,
    Pace,
    Refund,
    Timetable,
    Turn,
    TurnRequest,
    Want,
    counts_until,
)

# A call that sleeps comes back this long before its turn.
LEAD = 1.5

_GATHER = 0.2
_MOST_AT_ONCE = 500
# A worker that has never heard from the pace takes itself for one of so many.
_UNKNOWN_FLEET = 4


class Pass(NamedTuple):
    at: float
    settle: Settle
    # The workflow keeps it for the attempt, on whichever worker that comes back.
    is_kept: bool


@dataclass
class _Use:
    until: float
    weight: float


class _Waiter(NamedTuple):
    demand: Demand
    not_before: float
    answer: asyncio.Future[Pass | Fault]


class PaceLink(LimitLink):
    def __init__(self, client: Client, terms: Terms, started: float) -> None:
        super().__init__(client, terms, started)
        self._holder = uuid.uuid4().hex[:12]
        self._share = self._share_ends = self._recent = self._last_use = 0.0
        self._uses: deque[_Use] = deque()
        self._waiting: list[_Waiter] = []
        self._refunds: list[Refund] = []
        # The server's clock less ours. Each is too low by its answer's delay, so the most is best.
        self._offsets: deque[float] = deque(maxlen=20)
        self._holders, self._alone = _UNKNOWN_FLEET, Pace()

    async def take(self, demand: Demand, not_before: float) -> Pass | Fault:
        if demand.weight > self.terms.amount + ROUNDING:
            self.announce()  # it may have been raised
            return self.refusal(f"can never hold {self.terms.figure(demand.weight)}")
        if not demand.has_waited and (found := self._from_share(demand, not_before)):
            return found
        waiter = _Waiter(demand, not_before, asyncio.get_running_loop().create_future())
        if not self.is_reachable:
            self._go_on_alone([waiter])
            return waiter.answer.result()
        self._waiting.append(waiter)
        self.nudge()
        try:
            async with asyncio.timeout(max(0.0, demand.gives_up - time.monotonic())):
                return await waiter.answer
        except TimeoutError:
            return self.refusal("gave no turn in time")

    async def close(self) -> None:
        """Give back the standing share, if the workflow still lists one."""
        await super().close()
        if self._offsets and time.monotonic() < counts_until(self._share_ends, self.terms.span):
            await self._request([], is_last=True)

    def _from_share(self, demand: Demand, not_before: float) -> Pass | None:
        now = time.monotonic()
        at = max(now, not_before)
        if at >= self._horizon or self._counting(now) + demand.weight > self._share + ROUNDING:
            return None
        use = _Use(counts_until(at, self.terms.span), demand.weight)
        self._uses.append(use)
        self._recent, self._last_use = self._recent + demand.weight, max(at, self._last_use)
        if self._share_ends - now < SHARE_SECONDS / 4 and not self.is_busy:
            self.announce()

        def settle(used: float) -> None:
            self._credit(demand.spender, used)
            if use.weight:
                self._recent, use.weight = self._recent + used - use.weight, used

        return Pass(at, settle, is_kept=False)

    @property
    def _horizon(self) -> float:
        """A use that is further off would keep later ones counting until it came."""
        return min(self._share_ends, time.monotonic() + SHARE_SECONDS)

    def _counting(self, now: float) -> float:
        while self._uses and self._uses[0].until <= now:
            use = self._uses.popleft()
            self._recent, use.weight = self._recent - use.weight, 0.0
        return max(0.0, self._recent)

    async def _serve(self) -> None:
        while self._waiting or self._must_announce or self._refunds:
            await signalled(self._nudged, _GATHER)
            self._nudged.clear()
            waiting, self._waiting = self._waiting[:_MOST_AT_ONCE], self._waiting[_MOST_AT_ONCE:]
            await self._request([each for each in waiting if not each.answer.done()])
            if not self._share:
                await asyncio.sleep(_GATHER)

    async def _request(self, waiting: list[_Waiter], *, is_last: bool = False) -> None:
        sent, refunds = time.monotonic(), tuple(self._refunds)
        self._share, self._refunds, self._must_announce = 0.0, [], False
        wants = self._wants(waiting, max(self._offsets, default=-sent))
        request = TurnRequest(
            holder=self._holder,
            wants=wants,
            refunds=refunds,
            recent=self._counting(sent),
            last_in=max(0.0, self._last_use - sent),
            is_last=is_last,
        )
        answer = await self._ask(turns=request)
        if answer is None or (table := answer.turns) is None:
            waiting, self._waiting = [*waiting, *self._waiting], []
            self._go_on_alone(waiting)
            return
        self._offsets.append(table.now - time.monotonic())
        self._holders = table.holders
        self._share, self._share_ends = table.share, sent + table.lasts
        if not table.share:
            for use in self._uses:  # the workflow counts them from now on
                use.weight = 0.0
            self._recent = 0.0
            self._deliver(waiting, table, max(self._offsets), is_kept=True)
            return
        waiting, self._waiting = [*waiting, *self._waiting], []
        for each in (each for each in waiting if not each.answer.done()):
            if found := self._from_share(each.demand, each.not_before):
                each.answer.set_result(found)
            elif each.not_before >= self._horizon:
                each.answer.set_result(self.wait(each.not_before - LEAD - time.monotonic()))
            else:
                self._waiting.append(each)

    def _go_on_alone(self, waiting: list[_Waiter]) -> None:
        """The same rules, at this worker's part of the pace, by its own clock."""
        terms = self.terms.but(amount=self.terms.amount / self._holders)
        # A whole `recent` says that no standing share is wanted.
        request = TurnRequest(holder="", wants=self._wants(waiting, 0.0), recent=terms.amount)
        self._alone, table = self._alone.lease(request, terms, time.monotonic())
        self._deliver(waiting, table, 0.0, is_kept=False)

    def _wants(self, waiting: list[_Waiter], offset: float) -> tuple[Want, ...]:
        now = time.monotonic()
        return tuple(
            Want(
                id=demand.id,
                tenant=demand.spender,
                weight=demand.weight,
                not_before=not_before + offset if not_before > now else 0.0,
                patience=demand.gives_up - now,
                has_waited=demand.has_waited,
            )
            for demand, not_before, _ in waiting
        )

    def _deliver(
        self, waiting: list[_Waiter], table: Timetable, offset: float, *, is_kept: bool
    ) -> None:
        for each, turn in zip(waiting, table.turns, strict=True):
            if not each.answer.done():
                each.answer.set_result(self._outcome(each.demand, turn, offset, is_kept))

    def _outcome(self, demand: Demand, turn: Turn, offset: float, is_kept: bool) -> Pass | Fault:
        seconds = max(0.0, turn.at - offset - time.monotonic())
        if turn.kind == "too_late":
            return self.refusal(f"has no turn for {seconds:.1f} s, which is too late", seconds)
        if turn.kind == "ask_again":
            return self.wait(max(_GATHER, seconds - LEAD))

        def settle(used: float) -> None:
            self._credit(demand.spender, used)
            if is_kept and used != demand.weight:
                self._refunds.append(Refund(id=demand.id, at=turn.at, weight=demand.weight - used))
                self._tend()

        return Pass(turn.at - offset, settle, is_kept)
