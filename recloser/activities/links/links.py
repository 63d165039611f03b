"""All of one worker's links to breakers and scorecards."""

import asyncio
import contextlib
import contextvars
import logging
import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence

from temporalio.client import Client
from temporalio.service import RPCError

from recloser.activities.links.breaker import BreakerLink
from recloser.activities.links.limits import Limits
from recloser.activities.links.peers import Peers
from recloser.activities.links.providers import Providers
from recloser.activities.links.scorecard import ScorecardLink
from recloser.activities.links.telemetry import Telemetry
from recloser.breakers.base import names
from recloser.breakers.circuit.status import Identity
from recloser.breakers.limits.limit import Limit
from recloser.breakers.spec.guard import GuardSpec
from recloser.temporal.attributes import is_indexed, lists_fallbacks
from recloser.temporal.events import WorkflowEvent
from recloser.temporal.remote import in_background
from recloser.temporal.services import workflow_for

logger = logging.getLogger("recloser")

_MOST_LINKS = 5000
_REMEMBERED_EVENTS = 5000
_INDEX_CHECK_INTERVAL = 60.0
_FLUSH_SECONDS = 10.0
_SETTLE_SECONDS = 3.0
_LOOK_SECONDS = 1.0
_SHOWN_A_SECOND = 20


class Links:
    def __init__(
        self, client: Client, specs: Mapping[str, GuardSpec], limits: Sequence[Limit] = ()
    ) -> None:
        self.client, self._specs = client, dict(specs)
        self._covered: set[str] = set()
        self.telemetry = Telemetry(client)
        self.limits = Limits(client, limits)
        self._peers = Peers(client, self._specs)
        self.providers = Providers(client, specs, self.identity)
        self._breakers: OrderedDict[tuple[str, str, str | None], BreakerLink] = OrderedDict()
        self._scorecards: dict[str, ScorecardLink] = {}
        self._seen: OrderedDict[str, None] = OrderedDict()
        self._indexed, self._index_checked = False, time.monotonic()
        self.lists_fallbacks = False
        self.app: tuple[str, ...] = ()
        self._index_check: asyncio.Task[None] | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    def add(self, spec: GuardSpec) -> None:
        """A cover's guard, which a worker knows of only once it has a call."""
        if self._specs.setdefault(spec.name, spec) is spec:
            self._covered.add(spec.name)

    async def open(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._peers.join()
        self.limits.open()
        await self._check_index()
        self.providers.open()
        for number, guard in enumerate(self._specs):
            # So that a guard that nobody calls shows, with a volume of zero. Hundreds at once
            # would hold up the worker's first calls.
            self.scorecard(guard).batches.send_within(max(4.0, number / _SHOWN_A_SECOND))

    async def close(self) -> None:
        """Send what is unsent, and give the workflows a moment to take it in."""
        self._peers.leave()
        await self.limits.close()
        await self.providers.close()
        await asyncio.sleep(0)  # the last events are still on their way from workflow threads
        links: dict[str, BreakerLink | ScorecardLink] = {
            names.breaker_name(*slot): link for slot, link in self._breakers.items()
        }
        links |= {self.identity(guard).name: link for guard, link in self._scorecards.items()}
        busy = {name: link.batches for name, link in links.items() if link.batches.is_busy}
        try:
            async with asyncio.timeout(_FLUSH_SECONDS):
                await asyncio.gather(*(batches.flush() for batches in busy.values()))
        except TimeoutError:
            logger.warning("The server did not take the last counts before the worker stopped")
            return
        # A query is answered after the signals before it, and this may be the last worker.
        handles = [
            self.client.get_workflow_handle(workflow_for(self.client, name)) for name in busy
        ]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SETTLE_SECONDS):
                queries = (handle.query("status") for handle in handles[:100])
                await asyncio.gather(*queries, return_exceptions=True)

    @property
    def indexed(self) -> bool:
        if time.monotonic() - self._index_checked > _INDEX_CHECK_INTERVAL:
            self._index_checked = time.monotonic()
            self._index_check = in_background(self._check_index())
        return self._indexed

    def identity(
        self, guard: str, route: str = names.GATE_ROUTE, key: str | None = None
    ) -> Identity:
        instead = self._specs[guard].instead_of(route) if guard in self._specs else ""
        identity = Identity(guard=guard, route=route, key=key, instead=instead)
        return identity.but(indexed=self.indexed, is_covered=guard in self._covered)

    def breaker(self, guard: str, route: str, key: str | None) -> BreakerLink:
        slot = guard, route, key
        parent = None if key is None else self.breaker(guard, route, None)
        if slot not in self._breakers:
            self._make_room()
            self._breakers[slot] = BreakerLink(
                self.client,
                lambda: self.identity(*slot),
                self._specs[guard].breaker,
                parent,
                self._peers,
                self.telemetry.state,
            )
            self.providers.join(self._breakers[slot], *slot)
        self._breakers.move_to_end(slot)
        return self._breakers[slot]

    def scorecard(self, guard: str) -> ScorecardLink:
        if guard not in self._scorecards:
            critical = self._specs[guard].critical if guard in self._specs else {}
            self._scorecards[guard] = ScorecardLink(
                self.client, lambda: self.identity(guard), critical, self.telemetry.state
            )
        return self._scorecards[guard]

    async def is_locked_by_operator(self, guard: str, route: str, key: str | None) -> bool:
        """Whether an operator has locked out this route, for this key or for all, or the gate."""
        breaker, gate = self.breaker(guard, route, key), self.scorecard(guard)
        await asyncio.gather(breaker.look(_LOOK_SECONDS), gate.look(_LOOK_SECONDS))
        whole_route = self.breaker(guard, route, None)
        return any(link.is_locked_by_operator for link in (breaker, whole_route, gate))

    def tell(self, event_id: str, event: WorkflowEvent) -> None:
        """Called from workflow threads. A workflow task that is tried again repeats its ids."""
        if self._loop is not None:
            self._loop.call_soon_threadsafe(
                self._take, event_id, event, context=contextvars.Context()
            )

    def _take(self, event_id: str, event: WorkflowEvent) -> None:
        if event_id in self._seen or (
            event.guard != names.TASKS and event.guard not in self._specs
        ):
            return
        self._seen[event_id] = None
        if len(self._seen) > _REMEMBERED_EVENTS:
            self._seen.popitem(last=False)
        if event.counts:
            link = self.scorecard(event.guard)
            # An open gate sees every cached answer, but few misses: they are no fair trial.
            gated = event.gated or (event.source == "cache" and not link.is_closed)
            link.count(event.counts, gated=gated, event_id=event_id)
        if event.endings is not None:
            self.scorecard(event.guard).ended(event.endings)
        if event.degraded_tasks or event.alerts:
            alerts = [each.but(app=self.app) for each in event.alerts]
            self.scorecard(event.guard).tell(event.degraded_tasks, alerts)
        if event.source is not None:
            self.telemetry.call(event.guard, event.source, degraded="degraded" in event.counts)
        for route in event.spared:
            self.breaker(event.guard, route, event.key).spared()
            self.telemetry.spared(event.guard, route)
        if event.unparked is not None:
            for each in self._specs[event.guard].routes:
                self.breaker(event.guard, each.name, event.key).reporter.unparked(event.unparked)

    def _make_room(self) -> None:
        if len(self._breakers) >= _MOST_LINKS:
            idle = (slot for slot, link in self._breakers.items() if not link.batches.is_busy)
            if (oldest := next(idle, None)) is not None:
                del self._breakers[oldest]

    async def _check_index(self) -> None:
        with contextlib.suppress(RPCError):  # what was last known stands
            self._indexed, self.lists_fallbacks = await asyncio.gather(
                is_indexed(self.client), lists_fallbacks(self.client)
            )
