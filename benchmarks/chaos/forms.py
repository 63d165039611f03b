"""How many tasks a run has, and how many faults."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Form:
    tasks: int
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
        return 0.0004 * self.tasks

    def of(self, tasks: int) -> "Form":
        """Faults grow as the cube root of the tasks, since each stalls the traffic for a while."""
        factor = math.cbrt(tasks / self.tasks)
        faults = ("kills", "restarts", "crashes", "terminations", "desertions")
        counts = {name: max(1, round(factor * getattr(self, name))) for name in faults}
        return replace(self, tasks=tasks, **counts)


FULL = Form(
    2000,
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
