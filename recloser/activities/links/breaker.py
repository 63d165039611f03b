"""A worker's link to one breaker: it admits attempts, and passes their outcomes on."""

import asyncio
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from weakref import WeakSet

from temporalio.client import Client, WorkflowUpdateFailedError
from temporalio.exceptions import TemporalError

from recloser.activities.links.peers import Peers
from recloser.activities.links.reporter import Reporter
from recloser.activities.links.slowness import Stopwatch
from recloser.breakers.base.budget import Cost
from recloser.breakers.base.faults import Fault
from recloser.breakers.circuit import blame, machine
from recloser.breakers.circuit.local import LocalBreaker, divided
from recloser.breakers.circuit.machine import Sample
from recloser.breakers.circuit.providers.sharing import Member, Upstream, witness
from recloser.breakers.circuit.state import BreakerBatch, LeaseRequest
from recloser.breakers.circuit.status import Identity, State, Status
from recloser.breakers.circuit.suspicion import mark
from recloser.breakers.circuit.tripping import BreakerPolicy
from recloser.temporal.leases import ask_for_lease
from recloser.temporal.remote import StatusPoller
from recloser.temporal.services import workflow_for

# A view older than this is not used, so that every worker obeys a signal within 2 s.
OLDEST_VIEW = 1.5
_OLDEST_OPEN_VIEW = 0.25
_OLDEST_SHAKY_VIEW = 0.1
_LEASE_WAIT = 3.0
_LEASE_MARGIN = 5.0
_LATE = -1
_FREE = Cost()


@dataclass(frozen=True)
class Admission:
    """The generations, shared and local, that let an attempt through."""

    shared: int
    local: int
    lease: str | None = None
    # Of a keyed attempt: the same, from the breaker of its whole route.
    route_shared: int = _LATE
    route_local: int = _LATE
    route_lease: str | None = None


class BreakerLink:
    def __init__(
        self,
        client: Client,
        identity: Callable[[], Identity],
        policy: BreakerPolicy,
        parent: "BreakerLink | None",
        peers: Peers,
        show: Callable[[Status], None],
    ) -> None:
        self._client, self._identity, self._policy = client, identity, policy
        self._parent, self._show = parent, show
        self._peers, self._listed = peers, 0
        self.stopwatch: Stopwatch = (
            Stopwatch(identity().name) if parent is None else parent.stopwatch
        )
        self.breaker = LocalBreaker.begin(Status.of(identity()), policy, peers.name)
        self.poller = StatusPoller(client, identity(), self._see)
        self.reporter: Reporter = Reporter(
            client, lambda: self.breaker, self._empty_batch, parent.reporter if parent else None
        )
        self.batches = self.reporter.batches
        # Of a model's route: what lies behind it, and the provider's other links for this key.
        self.upstream: Callable[[], Upstream] | None = None
        self.siblings: WeakSet[BreakerLink] = WeakSet()

    async def look(self, patience: float, *, after_failure: bool = False) -> None:
        oldest, own = OLDEST_VIEW, self.breaker.ailment
        if self.breaker.local.state is not State.CLOSED:
            oldest = _OLDEST_OPEN_VIEW
        elif self.breaker.is_shaky or after_failure or (own and not own.is_proven):
            oldest = _OLDEST_SHAKY_VIEW
        if self._parent is not None:
            self._parent.poller.refresh(1.0)
        await self.poller.look(oldest, patience)
        if self._parent is not None:
            await self._parent.look(patience, after_failure=after_failure)

    def refusal(self) -> Fault | None:
        """Why the breaker stops traffic, as far as this worker knows."""
        route = self._overruling
        return (route.refusal() if route else None) or self._own_refusal()

    def _own_refusal(self) -> Fault | None:
        now = time.time()
        self.breaker = self.breaker.ticked(now)
        return self.breaker.refusal(now) if self.breaker.enforces else None

    async def known_refusal(self) -> Fault | None:
        """A refusal that a fresh view confirms. A healthy route is not kept waiting for one."""
        if self.refusal() is None:
            self.poller.refresh(1.0)
            return None
        await self.look(_OLDEST_OPEN_VIEW)
        return self.refusal()

    @property
    def is_locked_by_operator(self) -> bool:
        self.breaker = self.breaker.ticked(time.time())
        lock = self.breaker.local.lock
        return lock is not None and lock.by_operator

    @property
    def usual_latency(self) -> float | None:
        """A key with no workflow is new to each worker, and goes by its route's."""
        known = self.breaker.usual_latency
        return self._parent.usual_latency if known is None and self._parent else known

    @property
    def is_healthy(self) -> bool:
        """Whether the route's last news is good, for this key and on this worker."""
        return all(link.breaker.is_healthy for link in self._with_parent)

    async def stands_aside(self, hand_backs: int, queue: str) -> bool:
        """Whether to leave an attempt to another worker, because it would fail on this one."""
        ailing = [link for link in self._with_parent if link.breaker.ailment]
        if not ailing or not self.breaker.enforces or self.refusal() is not None:
            return False
        await self.count_peers(queue)
        now = time.time()
        for link in ailing:
            link.breaker = link.breaker.asked(hand_backs, now)
        if any(link.breaker.stands_aside(self._others(now), now) for link in ailing):
            return True
        for link in ailing:
            link.breaker = link.breaker.resting(now)  # one trial at a time
        return False

    async def count_peers(self, queue: str) -> None:
        self._listed = await self._peers.count(self.breaker.view.guard, queue)

    async def admit(self, seconds: float) -> Admission | Fault:
        """Let an attempt of at most `seconds` through, as the probe if one is due."""
        for link in self._with_parent:
            await link._heed_siblings(seconds / 4)
        if self._parent is None:
            return await self._admit(seconds)
        route, view = self._overruling, self._parent.breaker
        whole: Admission | Fault = Admission(view.view.generation, view.local.generation)
        if route is not None and self._own_refusal() is None:
            whole = await route.admit(seconds)
        if isinstance(whole, Fault):
            return whole
        own = await self._admit(seconds)
        if isinstance(own, Admission):
            if own.lease and not whole.lease:
                return own  # a key that is known to fail says nothing of the route
            return replace(
                own, route_shared=whole.shared, route_local=whole.local, route_lease=whole.lease
            )
        if whole.lease:
            self._parent._take(whole, Sample(generation=_LATE, at=time.time(), fault=own))
        return own

    @property
    def _with_parent(self) -> "list[BreakerLink]":
        return [self] if self._parent is None else [self, self._parent]

    @property
    def _overruling(self) -> "BreakerLink | None":
        """The breaker of the whole route, while its word holds for this key."""
        if self._parent is None:
            return None
        self._parent.breaker = self._parent.breaker.ticked(time.time())
        return self._parent if self._parent.breaker.stops_all_keys else None

    def _others(self, now: float) -> int:
        return min(link.breaker.peers(self._listed, now) for link in self._with_parent)

    @property
    def _member(self) -> Member:
        assert self.upstream is not None
        member = Member.of(self._identity(), self.upstream(), self.breaker.local)
        return member.but(since=max(member.since, self.breaker.view.since))

    @property
    def _stopped_siblings(self) -> "list[BreakerLink]":
        return [e for e in self.siblings if e is not self and e.breaker.local.cause is not None]

    @property
    def _probing_siblings(self) -> "list[BreakerLink]":
        """Those that have found for themselves what stops this route too."""
        cause = self.breaker.local.cause
        if cause is None or not blame.may_be_the_providers(cause):
            return []
        return [each for each in self._stopped_siblings if each.breaker.has_met(cause)]

    def _witness(self) -> Member | None:
        others = [each._member for each in self._stopped_siblings]
        return witness(self._member, others, time.time()) if others else None

    async def _heed_siblings(self, patience: float) -> None:
        """Open with no request, if other routes have shown that it would fail."""
        if self.upstream is None or self._own_refusal() is not None or self._witness() is None:
            return
        await asyncio.gather(*(each.look(patience) for each in self._stopped_siblings))
        if self.breaker.local.state is State.CLOSED and (other := self._witness()):
            heard = Sample(
                generation=_LATE, at=time.time(), fault=other.cause, heard_until=other.next_probe
            )
            self._take(
                Admission(self.breaker.view.generation, self.breaker.local.generation), heard
            )

    async def _admit(self, seconds: float) -> Admission | Fault:
        refusal = self._own_refusal()
        is_due = self.breaker.local.probe_is_due(time.time())
        if refusal is None and is_due and (other := self._witness()):
            refusal = Fault.of("breaker_open", f"{other.identity.name} probes for this route too")
        if refusal is None and self.breaker.local.probe_is_due(time.time()):
            admission = await self._lease(seconds)
            if admission is not None:
                return admission
            refusal = self._own_refusal()
        if refusal is None and self.breaker.local.state is State.CLOSED:
            return Admission(self.breaker.view.generation, self.breaker.local.generation)
        self.spared()
        if refusal is None and not self.breaker.enforces:
            return Admission(_LATE, _LATE)
        return refusal or Fault.of("breaker_open", f"Another call probes {self.breaker.view.name}")

    def spared(self) -> None:
        self.reporter.spared()
        for link in (self, self._overruling, *self._probing_siblings):
            if link is not None and link._awaits_traffic:
                link.reporter.kept_waiting()

    @property
    def _awaits_traffic(self) -> bool:
        is_cooling = self.breaker.local.state in (State.OPEN, State.HALF_OPEN)
        return is_cooling and self._policy.follows_traffic

    def record(
        self,
        admission: Admission,
        fault: Fault | None,
        cost: Cost,
        seconds: float,
        *,
        repeat: bool,
        argument: bytes | None = None,
        caller: str = "",
    ) -> bool:
        """Returns whether another worker may succeed where this one has failed.

        `argument` is given where the failure looks like the fault of `caller`.
        """
        now, view = time.time(), self.breaker.view
        salt = f"{self._client.namespace} {view.guard} {view.route}"
        key = None if view.key is None else mark(salt, view.key.encode(errors="replace"))
        sample = Sample(
            generation=admission.local,
            at=now,
            fault=fault,
            repeat=repeat,
            latencies=() if fault else (round(seconds, 4),),
            cost=cost,
            worker=self.breaker.worker,
            peers=self._others(now) if fault and self.breaker.enforces else 0,
            argument=None if argument is None else mark(salt, argument),
            caller="" if argument is None else mark(salt, caller.encode()),
        )
        self.poller.refresh(2.0)  # others may have failed during a long attempt
        is_held = fault is None and not repeat and self.reporter.counted_by_route()
        if not is_held:
            self.reporter.unsent.count(fault, cost, repeat=repeat)
        if self._parent is None or key is None:
            return self._take(admission, sample)
        own, for_route = divided(sample, key, self._parent.breaker, now)
        whole = Admission(admission.route_shared, admission.route_local, admission.route_lease)
        return self._take(admission, own, is_held=is_held) | self._parent._take(whole, for_route)

    def _take(self, admission: Admission, sample: Sample, *, is_held: bool = False) -> bool:
        before, lease = self.breaker, admission.lease
        cost = sample.cost if lease else _FREE
        sample = sample.but(generation=admission.local, lease=lease, cost=cost)
        after = self.breaker = before.recording(sample, sample.at)
        self.reporter.sampled(sample.but(generation=admission.shared), before, is_held=is_held)
        return sample.worker is not None and machine.is_the_workers_own(
            after.local, sample, sample.at
        )

    async def _lease(self, seconds: float) -> Admission | None:
        lease, length = uuid.uuid4().hex, seconds + _LEASE_MARGIN
        # Taken here first, so that this worker's other calls do not ask as well.
        self.breaker = self.breaker.leased(lease, length, time.time())
        if self.breaker.view.state is not State.CLOSED:
            granted = False
            try:
                granted = await self._ask_for_lease(lease, length, min(_LEASE_WAIT, seconds / 2))
            finally:
                if not granted:
                    self.breaker = self.breaker.denied(lease, time.time())
            if not granted:
                self.poller.refresh(0)
                return None
            # A new view may have replaced the local machine meanwhile.
            self.breaker = self.breaker.leased(lease, length, time.time())
        return Admission(self.breaker.view.generation, self.breaker.local.generation, lease)

    async def _ask_for_lease(self, lease: str, length: float, patience: float) -> bool:
        view = self.breaker.view
        handle = self._client.get_workflow_handle(workflow_for(self._client, view.name))
        request = LeaseRequest(id=lease, seconds=length, generation=view.generation).to_wire()
        try:
            async with asyncio.timeout(patience):
                self._see(Status.model_validate(await ask_for_lease(handle, request)))
        except WorkflowUpdateFailedError:
            return False
        except (TimeoutError, TemporalError):
            # With no breaker workflow to ask, this worker probes by itself.
            return self.breaker.local.lease == lease
        return True

    def _see(self, view: Status) -> None:
        last, self.breaker = self.breaker.view, self.breaker.seeing(view)
        self.reporter.saw(view, last)
        self._show(self.breaker.view)

    def _empty_batch(self, sender: str, number: int) -> BreakerBatch:
        return BreakerBatch(
            sender=sender,
            number=number,
            identity=self._identity(),
            policy=self._policy,
            keeps_outages=True,
            upstream=self.upstream() if self.upstream else None,
        )
