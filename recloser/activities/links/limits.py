"""All the limits of one worker, and what an attempt must take from them before it runs."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from temporalio.client import Client
from temporalio.service import RPCError

from recloser.activities.links.cap import CapLink
from recloser.activities.links.leasing import LONGEST_WAIT, Demand, Settle, signalled
from recloser.activities.links.pace import LEAD, PaceLink, Pass
from recloser.breakers.base import names
from recloser.breakers.base.budget import Cost, dearer
from recloser.breakers.base.faults import Fault
from recloser.breakers.call.plan import AttemptRequest, AttemptResult, RoutePlan
from recloser.breakers.limits.limit import ROUNDING, Limit, Terms, holds
from recloser.breakers.limits.pace import LATE
from recloser.temporal.limits import workflow_of
from recloser.temporal.memos import RPC_TIMEOUT
from recloser.temporal.remote import in_background

_MOST_LINKS = 5000
_CLOSE_SECONDS = 5.0
# A route whose dearest attempt fits no limit gets no calls, and so could never prove cheaper.
_DEAREST_SECONDS = 600.0
_AGREEING_ROUNDS = 4
# A shortened answer takes this share of what a cap has left. Idle workers' slices hold some.
_SHARE_OF_ROOM = 0.9


@dataclass
class Hold:
    """What one attempt has taken."""

    taken: dict[CapLink | PaceLink, Settle] = field(default_factory=dict)
    # Set when it ends, if others wait to learn from its cost.
    scout: asyncio.Event | None = None
    # The request that may be made, if a cap covers only a shorter answer.
    shortened: AttemptRequest | None = None

    def settle(self, cost: Cost | None) -> None:
        """`cost` is None if no request was made. Only the first call counts."""
        while self.taken:
            link, settle = self.taken.popitem()
            settle(0.0 if cost is None else link.terms.weight(cost) or 0.0)
        if self.scout is not None:
            self.scout.set()


class Limits:
    def __init__(self, client: Client, limits: Sequence[Limit]) -> None:
        self._client, self._limits, self._started = client, limits, time.monotonic()
        self._links: dict[tuple[str, str | None], CapLink | PaceLink] = {}
        self._dearest: dict[str, tuple[Cost, float]] = {}
        self._scouts: dict[str, asyncio.Event] = {}
        self._watches: list[asyncio.Task[None]] = []

    def open(self) -> None:
        """So that a limit shows before its first call, and a new amount holds at once."""
        for link in (self._link(Terms.of(each)) for each in self._limits if not each.by_key):
            if isinstance(link, CapLink):
                self._watches.append(in_background(link.watch()))
            else:
                link.announce()

    async def close(self) -> None:
        """Give back what is unspent."""
        while self._watches:
            self._watches.pop().cancel()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await asyncio.gather(*(link.close() for link in self._links.values()))

    def check(self, guard: str, routes: Iterable[RoutePlan]) -> None:
        for route in routes:
            for terms in self._over(guard, route.name, None):
                if (least := terms.weight(route.worst_case(0))) is None:
                    raise ValueError(
                        f"limit {terms.name!r} counts dollars, but the price of {route.name} in "
                        f"guard {guard!r} is unknown; pass Model(price=(input, output))"
                    )
                if terms.span and least > terms.amount:
                    raise ValueError(
                        f"limit {terms.name!r} allows {terms.allowance}, but one attempt of "
                        f"{route.name} in guard {guard!r} reserves {terms.figure(least)} or more"
                    )

    def over(self, request: AttemptRequest, route: RoutePlan) -> list[Terms]:
        if not (self._limits or request.shared):
            return []
        found = (*self._over(request.guard, request.route, request.key), *request.shared)
        return [each for each in found if each.unit == "requests" or not route.is_costless]

    async def take(
        self, hold: Hold, limits: Sequence[Terms], request: AttemptRequest, patience: float
    ) -> Fault | None:
        """Take the attempt's worst case from every limit. After a fault, settle the hold."""
        now, links = time.monotonic(), [self._link(terms) for terms in limits]
        demand = Demand(
            id=f"{request.call[-32:]} {request.route} {request.number}",
            spender=(request.key or request.guard)[:100],
            weight=0.0,
            gives_up=now + patience,
            leaves=now + LONGEST_WAIT,
            has_waited=request.has_waited,
        )
        costly = [link for link in links if link.terms.unit != "requests"]
        if request.is_unbounded and costly and not await self._is_priced(hold, request, demand):
            is_late = time.monotonic() >= demand.gives_up
            return costly[0].refusal("had no room in time") if is_late else costly[0].wait(1.0)
        for link in links:
            if link.terms.weight(request.reserved) is None:
                return link.refusal("counts dollars, and the route's price is unknown")

        def demand_on(link: CapLink | PaceLink) -> Demand:
            weight = link.terms.weight(self._worst(hold.shortened or request))
            return demand._replace(weight=weight or (4 * ROUNDING if hold.scout else 0.0))

        for pace in (link for link in links if isinstance(link, PaceLink)):
            if demand_on(pace).weight > (most := pace.terms.amount):
                asked = hold.shortened or request
                hold.shortened = asked.within(pace.terms, _SHARE_OF_ROOM * most)
        for cap in (link for link in links if isinstance(link, CapLink)):
            while isinstance(taken := await cap.take(demand_on(cap)), Fault):
                asked, room = hold.shortened or request, cap.room_short_of(demand_on(cap).weight)
                shorter = asked if room is None else asked.within(cap.terms, _SHARE_OF_ROOM * room)
                if shorter == asked:
                    return taken
                hold.shortened = shorter
            hold.taken[cap] = taken
        paces = {link: demand_on(link) for link in links if isinstance(link, PaceLink)}
        return await _await_turn(hold, {link: each for link, each in paces.items() if each.weight})

    def learn(self, request: AttemptRequest, result: AttemptResult) -> None:
        if not (self._limits or request.shared):
            return
        tells = request.is_taught_by(result) or (request.is_unbounded and result.fault is None)
        most = dearer(result.cost, known := self._known(request))
        if tells and most != known:
            self._dearest[request.priced_as] = most, time.monotonic() + _DEAREST_SECONDS

    async def park(self, guard: str, key: str | None, waiters: Mapping[str, Any]) -> None:
        """Ask the caps over these routes to wake a parked call when they have room again."""
        caps = {
            workflow_of(self._client, terms): waiter
            for route, waiter in waiters.items()
            for terms in self._over(guard, route, key)
            if not terms.span
        }
        for id, waiter in caps.items():
            with contextlib.suppress(RPCError):  # the call also wakes by itself
                handle = self._client.get_workflow_handle(id)
                await handle.signal(names.PARK_SIGNAL, waiter, rpc_timeout=RPC_TIMEOUT)

    def _over(self, guard: str, route: str, key: str | None) -> list[Terms]:
        return [Terms.of(limit, key) for limit in self._limits if holds(limit, guard, route)]

    def _link(self, terms: Terms) -> CapLink | PaceLink:
        slot = terms.name, terms.key
        if (link := self._links.pop(slot, None)) is None:
            link = (PaceLink if terms.span else CapLink)(self._client, terms, self._started)
            if len(self._links) >= _MOST_LINKS:
                idle = (slot for slot, each in self._links.items() if not each.is_busy)
                if (oldest := next(idle, None)) is not None:
                    del self._links[oldest]
        if terms.amount > link.declared.amount:  # a task's budget has been raised
            link.declared = terms
            link.announce()
        self._links[slot] = link
        return link

    def _known(self, request: AttemptRequest) -> Cost | None:
        cost, until = self._dearest.get(request.priced_as, (None, 0.0))
        return cost if time.monotonic() < until else None

    def _worst(self, request: AttemptRequest) -> Cost:
        known, reserved = self._known(request), request.reserved
        return reserved if known is None or reserved.usd is None else dearer(reserved, known)

    async def _is_priced(self, hold: Hold, request: AttemptRequest, demand: Demand) -> bool:
        """Attempts with no bound go one at a time, until one has shown what they cost."""
        while self._known(request) is None:
            scout = self._scouts.get(request.priced_as)
            if scout is None or scout.is_set():
                hold.scout = self._scouts[request.priced_as] = asyncio.Event()
                break
            if (seconds := min(demand.leaves, demand.gives_up) - time.monotonic()) <= 0:
                return False
            await signalled(scout, seconds)
        return True


async def _await_turn(hold: Hold, demands: Mapping[PaceLink, Demand]) -> Fault | None:
    """Find a moment that suits every pace, and wait for it here if it is near."""
    passes: dict[PaceLink, Pass] = {}
    at, fault = 0.0, None
    for _ in range(_AGREEING_ROUNDS if demands else 0):
        for link, demand in demands.items():
            if link in passes and max(at, time.monotonic()) <= passes[link].at + LATE:
                continue
            if link in passes and not passes.pop(link).is_kept:
                hold.taken[link](0.0)
            hold.taken.pop(link, None)
            if isinstance(found := await link.take(demand, at), Fault):
                return found
            passes[link], hold.taken[link], at = found, found.settle, max(at, found.at)
            demands = {
                **demands,
                link: demand._replace(has_waited=demand.has_waited or found.is_kept),
            }
        fault, earliest = link.wait(LATE), min(each.at for each in passes.values())
        if at > earliest + LATE:
            continue
        if (seconds := at - time.monotonic()) > LONGEST_WAIT:
            for kept in (link for link in passes if passes[link].is_kept):
                del hold.taken[kept]
            return link.wait(seconds - LEAD)
        if seconds > 0:
            await asyncio.sleep(seconds)
        if time.monotonic() <= earliest + LATE:
            return None
    return fault
