"""A worker's link to one cap: attempts spend from its slice, and it asks for more."""

import asyncio
import contextlib
import math
import time
import uuid

from temporalio.client import Client

from recloser.activities.links.leasing import Demand, LimitLink, Settle, signalled
from recloser.breakers.base.faults import Fault
from recloser.breakers.limits.cap import Cap
from recloser.breakers.limits.holding import Holding
from recloser.breakers.limits.limit import ROUNDING, Terms
from recloser.temporal.limits import read_limit, start_limit, workflow_of

_TICK = 1.0
_WATCH_SECONDS = 10.0
_CROWDED_SECONDS = 0.2
# For the waiters to take their answer, before anything more is asked for them.
_BREATH = 0.01


class CapLink(LimitLink):
    def __init__(self, client: Client, terms: Terms, started: float) -> None:
        super().__init__(client, terms, started)
        self._holding = _new_holding()
        self._heard: Cap | None = None
        self._waiting: list[Demand] = []
        self._changed = asyncio.Event()
        # The least that did not fit, and when that was last confirmed.
        self._too_much, self._confirmed = math.inf, -math.inf
        self._room = math.inf

    async def take(self, demand: Demand) -> Settle | Fault:
        """Wait only for a slice, or while running attempts' reservations are in the way."""
        self._waiting.append(demand)
        arrived = time.monotonic()
        try:
            while True:
                now = time.monotonic()
                if (holding := self._current(now)).take(demand.weight, now):
                    self._tend()
                    return lambda used: self._settle(holding, demand, used)
                if demand.weight >= self._too_much and self._confirmed >= arrived:
                    needs = f"has too little left for {self.terms.figure(demand.weight)}"
                    return self.refusal(
                        needs, holding.ends - now if holding.ends < math.inf else None
                    )
                self.nudge()
                if not self.is_reachable:
                    return self.refusal("is out of reach, and this worker's slice is spent")
                if now >= demand.gives_up:
                    return self.refusal("had no room in time")
                if now >= demand.leaves:
                    return self.wait(min(_TICK, demand.gives_up - now))
                await signalled(self._changed, min(demand.leaves, demand.gives_up) - now)
        finally:
            self._waiting.remove(demand)

    def room_short_of(self, weight: float) -> float | None:
        """What is left, if that is known to be too little for `weight`."""
        return min(self._room, weight) if weight >= self._too_much else None

    async def watch(self) -> None:
        """Declare the cap, and restore its count if that is lost, though no call may come.

        While all is well this only reads.
        """
        is_declared = False
        with contextlib.suppress(Exception):  # then asking will tell
            await start_limit(self._client, self.declared)
            is_declared = await self._compare()
        # The SDK turns the cancellation of a request into an error.
        while (task := asyncio.current_task()) and not task.cancelling():
            if not is_declared:
                self.announce()
            is_declared = True
            await asyncio.sleep(_WATCH_SECONDS)
            with contextlib.suppress(Exception):
                await self._compare()

    async def _compare(self) -> bool:
        """Hold the workflow's count against the last one heard. True if it has our terms."""
        heard = self._heard
        state = await read_limit(self._client, workflow_of(self._client, self.declared))
        if state is None:
            if heard and heard.used:
                self.announce()
        elif state.terms.unit == self.declared.unit and state.cap.ends:
            if state.cap.restored(heard) != state.cap:
                self.announce()
            elif self._heard is heard:
                self._heard = state.cap
        return state is not None and state.declared == self.declared

    async def close(self) -> None:
        await super().close()
        if self._holding.ceiling or self._holding.spent:
            await self._report([], is_last=True)

    def _current(self, now: float) -> Holding:
        if now >= self._holding.ends:
            self._holding, self._too_much = _new_holding(), math.inf
        return self._holding

    def _settle(self, holding: Holding, demand: Demand, used: float) -> None:
        holding.settle(demand.weight, used, time.monotonic())
        if holding is self._holding:
            self._credit(demand.spender, used)
        if self._waiting:
            self._tell_waiters()

    def _tell_waiters(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def _serve(self) -> None:
        while True:
            await signalled(self._nudged, _TICK)
            self._nudged.clear()
            now = time.monotonic()
            holding = self._current(now)
            needs = [max(each.weight, ROUNDING) for each in self._waiting]
            if needs and await self._is_still_full(min(needs)):
                self._confirmed = now
                self._tell_waiters()
                await asyncio.sleep(_BREATH)
            elif needs or self._must_announce or holding.owes_report(now):
                await self._report(needs)
            elif holding.is_idle(now):
                if holding.period is not None:
                    await self._report([], is_last=True)
                if not (self._waiting or self._holding.running):
                    return

    async def _is_still_full(self, need: float) -> bool:
        """A read of the memo writes nothing, however many calls are refused."""
        if need >= self._too_much and not self._must_announce:
            with contextlib.suppress(Exception):  # then asking will tell
                state = await read_limit(self._client, workflow_of(self._client, self.declared))
                if state is not None:
                    self._room = state.cap.room(state.terms.amount)
                    return state.cap.used + need > state.terms.amount + ROUNDING
        return False

    async def _report(self, needs: list[float], *, is_last: bool = False) -> None:
        holding, now, self._must_announce = self._holding, time.monotonic(), False
        request = holding.request(needs, now, is_last=is_last)
        answer = await self._ask(slice=request, heard=self._heard)
        slice = answer.slice if answer else None
        if answer is not None and slice is not None:
            self._heard = answer.account
            self._room = (answer.account or Cap()).room(self.terms.amount)
            holding.receive(request, slice)
        if slice is not None and needs:
            self._too_much = request.least if slice.outlook == "full" else math.inf
            self._confirmed = now
        self._tell_waiters()
        await asyncio.sleep(
            _CROWDED_SECONDS if not slice or slice.outlook == "crowded" else _BREATH
        )


def _new_holding() -> Holding:
    return Holding(uuid.uuid4().hex[:12], used_at=time.monotonic())
