"""How many tasks a run has, and how many faults."""

import math
from dataclasses import dataclass, replace

from benchmarks.chaos.app import Kind


@dataclass(frozen=True)
class Form:
    tasks: int
    # Of every twenty tasks.
    mix: dict[Kind, int]
    kills: int
    restarts: int
    crashes: int
    terminations: int
    desertions: int
    # The longest that the database stays down. The store waits 5 s for it.
    crashed_seconds: float
    deserted_seconds: float
    # With more, workflow tasks would time out in a growing queue.
    at_once: int
    tasks_a_second: float = math.inf

    @property
    def cap(self) -> float:
        """Dollars for about three in five of the calls to `sort`."""
        return 0.0006 * self.tasks * (self.mix["sorting"] + self.mix["drafting"]) / 20

    def of(self, tasks: int) -> "Form":
        """Faults grow as the cube root of the tasks, since each stalls the traffic for a while."""
        factor = math.cbrt(tasks / self.tasks)
        faults = ("kills", "restarts", "crashes", "terminations", "desertions")
        counts = {name: max(1, round(factor * getattr(self, name))) for name in faults}
        return replace(self, tasks=tasks, **counts)


FULL = Form(
    2000,
    {"sorting": 14, "drafting": 2, "covered": 1, "paced": 1, "streamed": 1, "remembering": 1},
    kills=12,
    restarts=3,
    crashes=3,
    terminations=5,
    desertions=3,
    crashed_seconds=15,
    deserted_seconds=15,
    at_once=50,
)
SHORT = Form(
    80,
    {"sorting": 9, "drafting": 4, "covered": 2, "paced": 1, "streamed": 2, "remembering": 2},
    kills=2,
    restarts=1,
    crashes=1,
    terminations=1,
    desertions=1,
    crashed_seconds=2,
    deserted_seconds=3,
    at_once=30,
    tasks_a_second=4,
)
