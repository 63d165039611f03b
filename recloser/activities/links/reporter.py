"""Decides when a worker tells one breaker what it has seen: news at once, and counts later."""

import math
import time
from collections.abc import Callable

from temporalio.client import Client

from recloser.activities.links.unsent import NOTHING, Unsent
from recloser.breakers.circuit import calm
from recloser.breakers.circuit.keys import has_room
from recloser.breakers.circuit.local import LocalBreaker
from recloser.breakers.circuit.machine import Sample
from recloser.breakers.circuit.state import BreakerBatch
from recloser.breakers.circuit.status import Status
from recloser.temporal.batches import BatchSender

_SOON = 0.5
# A key's workflow that hears nothing for a day retires, with its record.
_KEEP_ALIVE = 6 * 3600.0


class Reporter:
    def __init__(
        self,
        client: Client,
        breaker: Callable[[], LocalBreaker],
        empty_batch: Callable[[str, int], BreakerBatch],
        route: "Reporter | None",
    ) -> None:
        """A key's reporter has that of its whole `route`."""
        self._breaker, self._empty_batch, self._route = breaker, empty_batch, route
        self.batches = BatchSender(client, self._pack)
        self.unsent = Unsent()
        self._is_counted_by_route = False

    def spared(self) -> None:
        self.unsent.totals = self.unsent.totals.but(refused=self.unsent.totals.refused + 1)
        self.batches.send_within(self._delay)

    def kept_waiting(self) -> None:
        """One more call that can bring the next probe forward."""
        self.unsent.waiting += 1
        is_keyed = self._route is not None
        self.batches.send_within(calm.refusals_wait(self.unsent.waiting, is_keyed=is_keyed))

    def unparked(self, waiter: str) -> None:
        self.unsent.unparked.append(waiter)
        self.batches.send_within(_SOON)

    def counted_by_route(self) -> bool:
        """Give a key's success to its route's breaker, unless its own has a use for it."""
        route, view = self._route, self._breaker().view
        if route is None or view.key is None or not self._is_calm:
            return False
        has_record = view.generation or view.totals != NOTHING
        if has_record and self.batches.silent_for > _KEEP_ALIVE:
            return False
        keys = route.unsent.keys
        if not self._is_counted_by_route:
            if not has_room(view.key, route._breaker().view.counted_keys + len(keys)):
                return False
            self._is_counted_by_route = True
            route.batches.send_within(_SOON)  # so that operators find it
        keys[view.key] = keys.get(view.key, 0) + 1
        return True

    def sampled(self, sample: Sample, before: LocalBreaker, *, is_held: bool) -> None:
        """A sample that `is_held` goes only with the next trouble, as evidence."""
        after = self._breaker()
        self.unsent.add(sample)
        changed = after.local.generation != before.local.generation
        is_news = any(each.is_shaky or each.is_news_awaited for each in (before, after))
        if sample.fault:
            self.batches.troubled()
        if changed or sample.lease or is_news or before.ailment:
            self.batches.send_within(0)
        elif not is_held:
            delay = _SOON if sample.fault else self._delay
            self.batches.send_within(delay, may_wait=delay > 0 and self._is_calm)

    def saw(self, view: Status, last: Status) -> None:
        totals, known = view.totals, last.totals
        has_failed = totals.noops > known.noops or totals.errors > known.errors
        if has_failed or view.streak or view.is_suspected:
            self.batches.troubled()
            if self.unsent.samples:  # they speak for the route
                self.batches.send_within(self._delay)

    @property
    def _is_calm(self) -> bool:
        breaker = self._breaker()
        return self.batches.is_calm and breaker.is_healthy and not breaker.is_news_awaited

    @property
    def _delay(self) -> float:
        if self.batches.silent_for == math.inf and self._breaker().view.totals == NOTHING:
            return 0.0  # so that a new breaker shows at once
        return calm.counts_wait(is_keyed=self._route is not None)

    def _pack(self, sender: str, number: int) -> BreakerBatch:
        unsent, self.unsent = self.unsent, Unsent()
        unsent.age(time.time())
        return self._empty_batch(sender, number).but(
            samples=tuple(unsent.samples),
            totals=unsent.totals,
            unparked=tuple(unsent.unparked),
            keys=unsent.keys,
            earlier=unsent.earlier,
            waiting=unsent.waiting,
        )
