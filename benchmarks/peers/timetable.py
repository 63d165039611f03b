"""When each trial starts. Trials mostly wait, so as many run at once as the CPU allows."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from benchmarks.peers.scenarios import Scenario
from benchmarks.peers.systems import SYSTEMS

# A system's trials share one Python process. On Temporal, the server does over half of the work.
_CORES_OF_A_SYSTEM, _CORES_ON_TEMPORAL = 0.6, 1.2
# To start a trial's workers, and to stop them.
_SPARE_SECONDS = 2


@dataclass(frozen=True)
class Job:
    system: str
    scenario: Scenario

    @property
    def key(self) -> tuple[str, str]:
        return self.system, self.scenario.key

    @cached_property
    def traffic(self) -> Scenario:
        system = SYSTEMS[self.system]
        traffic = self.scenario.ending(system.memory)
        return traffic.slowed(2) if system.is_heavy and self.is_busy else traffic

    @property
    def is_busy(self) -> bool:
        return self.scenario.rate > 10

    @cached_property
    def seconds(self) -> int:
        return math.ceil(self.traffic.seconds) + _SPARE_SECONDS

    @cached_property
    def cores(self) -> float:
        cpu, traffic = SYSTEMS[self.system].cpu, self.traffic
        call = cpu.busy_call if self.is_busy else cpu.call
        calls = len(traffic.calls) + 2 * traffic.burst  # a burst brings retries
        second = cpu.second * max(1, traffic.guards / 2, traffic.tenants / 2)
        return (second + (cpu.to_start + call * calls) / traffic.seconds) / 1000


def timetable(jobs: Iterable[Job], cores: float) -> dict[Job, int]:
    """Each job's second. The busy and the long go first, and one that fits nowhere runs alone."""
    starts: dict[Job, int] = {}
    machine: Counter[int] = Counter()
    systems = {name: Counter[int]() for name in SYSTEMS}
    for job in sorted(jobs, key=lambda job: (not job.is_busy, -job.seconds)):
        own = systems[job.system]
        most = (
            _CORES_ON_TEMPORAL if SYSTEMS[job.system].server == "temporal" else _CORES_OF_A_SYSTEM
        )
        room, own_room = max(cores - job.cores, 0), max(most - job.cores, 0)
        taken = {start for other, start in starts.items() if other.system == job.system}
        free = 0
        for second in count():
            fits = machine[second] <= room and own[second] <= own_room
            # Starting workers holds a process up, so it starts one trial at a time.
            free = free + 1 if fits and (free or second not in taken) else 0
            if free == job.seconds:
                break
        starts[job] = second + 1 - job.seconds
        for load in (machine, own):
            load.update(dict.fromkeys(range(starts[job], second + 1), job.cores))
    return starts
