"""A worker's link to one guard's scorecard: it sends counts, and applies the gate."""

import hashlib
import math
import time
from collections.abc import Callable, Sequence

from temporalio.client import Client

from recloser.activities.links.breaker import OLDEST_VIEW
from recloser.breakers.base.faults import Fault
from recloser.breakers.base.text import printable
from recloser.breakers.circuit.alerts.incidents import Alert
from recloser.breakers.circuit.status import Identity, State, Status
from recloser.breakers.scorecard.endings import Endings
from recloser.breakers.scorecard.gate import Critical, hour_of, is_trial
from recloser.breakers.scorecard.metrics import Counts, added
from recloser.breakers.scorecard.spenders import OTHERS
from recloser.breakers.scorecard.state import DegradedTask, ScorecardBatch, Tally
from recloser.temporal.batches import BatchSender
from recloser.temporal.remote import StatusPoller

_MOST_ITEMS = 50
_MOST_EVENTS = 4000
_TROUBLE = frozenset({"failed_attempts", "degraded", "unanswered"})


class ScorecardLink:
    def __init__(
        self,
        client: Client,
        identity: Callable[[], Identity],
        critical: Critical,
        show: Callable[[Status], None],
    ) -> None:
        self._identity, self._critical, self._show = identity, critical, show
        self._view = Status.of(identity())
        self._poller = StatusPoller(client, identity(), self._see)
        self.batches = BatchSender(client, self._pack)
        self._tallies: dict[tuple[int, int | None], dict[str, float]] = {}
        self._events: dict[tuple[int, int | None, tuple[tuple[str, float], ...]], list[str]] = {}
        self._tasks: list[DegradedTask] = []
        self._alerts: list[Alert] = []
        self._endings = Endings()
        self._key_costs: dict[int, dict[str, float]] = {}
        self._refused, self._last_trial = 0, -math.inf

    @property
    def is_closed(self) -> bool:
        return self._view.state is State.CLOSED

    @property
    def is_locked_by_operator(self) -> bool:
        return self._view.state is State.LOCKED_OUT

    async def look(self, patience: float) -> None:
        if self._critical:
            await self._poller.look(OLDEST_VIEW, patience)

    async def refusal(self, patience: float) -> Fault | None:
        """Why the gate stops this call, unless it is closed or the call is a trial."""
        if not self._critical:
            return None
        await self._poller.look(OLDEST_VIEW, patience)
        view, now = self._view, time.monotonic()
        if view.state is State.CLOSED:
            return None
        if view.state is State.OPEN and is_trial(self._refused, now - self._last_trial):
            self._refused, self._last_trial = 0, now
            return None
        self._refused += 1
        cause = f": {view.cause.reason} was {view.cause.message}" if view.cause else ""
        return Fault.of("gate_open", f"{view.name} is {view.state.replace('_', ' ')}{cause}")

    def count(self, counts: Counts, *, gated: bool = False, event_id: str | None = None) -> None:
        slot = hour_of(time.time()), None if gated else self._view.generation
        # While the server is away, a batch must not grow past what it will take.
        if event_id is None or sum(map(len, self._events.values())) >= _MOST_EVENTS:
            self._tallies[slot] = added(self._tallies.get(slot, {}), counts)
        else:
            alike = self._events.setdefault((*slot, tuple(counts.items())), [])
            alike.append(hashlib.blake2s(event_id.encode(), digest_size=6).hexdigest())
        if not _TROUBLE.isdisjoint(counts):
            self.batches.troubled()
        self._send_soon()

    def charge(self, key: str, usd: float) -> None:
        costs = self._key_costs.setdefault(hour_of(time.time()), {})
        name = printable(key)[:100] if len(costs) < _MOST_EVENTS else OTHERS
        costs[name] = costs.get(name, 0.0) + usd

    def ended(self, endings: Endings) -> None:
        self._endings = self._endings.plus(endings)
        self._send_soon()

    def tell(self, tasks: Sequence[DegradedTask], alerts: Sequence[Alert]) -> None:
        self._tasks = [*self._tasks, *tasks][-_MOST_ITEMS:]
        self._alerts = [*self._alerts, *alerts][-_MOST_ITEMS:]
        self.batches.send_within(0.0 if alerts else 4.0)

    def _send_soon(self) -> None:
        if self._critical:  # successes can open a gate too, by what they cost
            self.batches.send_within(1.0)
        else:
            self.batches.send_within(4.0, may_wait=self.batches.is_calm)

    def _see(self, view: Status) -> None:
        if view.generation != self._view.generation:
            ordered = bool(view.changes) and view.changes[-1].event == "probe"
            self._refused, self._last_trial = 0, -math.inf if ordered else time.monotonic()
        self._view = view
        self._show(view)

    def _pack(self, sender: str, number: int) -> ScorecardBatch:
        own = (
            Tally(hour=hour, generation=generation, counts=counts)
            for (hour, generation), counts in self._tallies.items()
        )
        noted = (
            Tally(hour=hour, generation=generation, counts=dict(counts), notes=tuple(ids))
            for (hour, generation, counts), ids in self._events.items()
        )
        batch = ScorecardBatch(
            sender=sender,
            number=number,
            identity=self._identity(),
            critical=dict(self._critical),
            tallies=(*own, *noted),
            degraded_tasks=tuple(self._tasks),
            alerts=tuple(self._alerts),
            endings=self._endings,
            key_costs=self._key_costs,
        )
        self._endings, self._key_costs = Endings(), {}
        self._tallies, self._events, self._tasks, self._alerts = {}, {}, [], []
        return batch
