"""What a worker has yet to tell one breaker."""

from dataclasses import dataclass, field

from recloser.breakers.base.budget import Cost
from recloser.breakers.base.faults import Fault, Outcome
from recloser.breakers.circuit.machine import Sample
from recloser.breakers.circuit.outages import Totals

_MOST_SAMPLES = 1000
# The window of a breaker's failure rate.
_RECENT = 15 * 60.0
NOTHING = Totals()


@dataclass(slots=True)
class Unsent:
    samples: list[Sample] = field(default_factory=list)
    totals: Totals = NOTHING
    unparked: list[str] = field(default_factory=list)
    # Of a whole route: its keys' successes.
    keys: dict[str, int] = field(default_factory=dict)
    # Of a key: the successes that have waited for trouble too long to be samples.
    earlier: int = 0
    waiting: int = 0
    _began: float = 0.0

    def count(self, fault: Fault | None, cost: Cost, *, repeat: bool) -> None:
        if fault is None:
            self.totals = self.totals.but(ok=self.totals.ok + 1)
            return
        is_noop = fault.outcome is Outcome.NOOP
        failed = Totals(noops=int(is_noop), errors=int(not is_noop), retries=int(repeat))
        self.totals = self.totals.plus(failed.but(wasted_usd=cost.usd or 0.0))

    def add(self, sample: Sample) -> None:
        self.age(sample.at)
        last = self.samples[-1] if self.samples else None
        if last is None:
            self._began = sample.at
        if last is not None and last.can_absorb(sample):
            latencies = (*last.latencies, *sample.latencies)[-8:]
            self.samples[-1] = sample.but(count=last.count + 1, latencies=latencies)
        else:
            # While the server is away the totals stay exact, but only the latest evidence is kept.
            self.samples = [*self.samples[-_MOST_SAMPLES:], sample]

    def age(self, now: float) -> None:
        """Old successes say what is normal for the route, but must not thin today's failures."""
        if now > self._began + _RECENT and not any(s.fault or s.lease for s in self.samples):
            self.earlier += sum(each.count for each in self.samples)
            self.samples = []
