"""What happened in a run, as seen from outside recloser. Times are seconds since the epoch."""

import math
from collections import Counter
from dataclasses import dataclass, field

from benchmarks.chaos.app import Bill, Kind, Order
from recloser.breakers.call.pieces import Piece


@dataclass(frozen=True, slots=True)
class Served:
    """A request, in the provider's own books."""

    at: float
    worker: str
    model: str
    call: str
    usd: float
    # How long the worker then waits for it.
    seconds: float
    # What the model had to say, and whether it said all of that.
    text: str
    is_whole: bool

    @property
    def task(self) -> str:
        return self.call.split()[0]


@dataclass(frozen=True, slots=True)
class Attempt:
    """The server handed an attempt to a worker, which did not refuse it."""

    at: float
    model: str
    task: str


@dataclass(frozen=True, slots=True)
class Ended:
    """A worker ran the end of a call, and not in a replay."""

    at: float
    worker: str
    guard: str
    call: str


@dataclass
class Record:
    orders: dict[str, Order] = field(default_factory=dict)
    # For each task, its bill, or why it has none.
    endings: dict[str, Bill | str] = field(default_factory=dict)
    is_stuck: bool = False
    # For each limit, the tasks that it has refused.
    refusals: Counter[str] = field(default_factory=Counter)
    memories_stored: int = 0
    # What each streamed task's reader saw.
    pieces: dict[str, list[Piece[str]]] = field(default_factory=dict)
    requests: list[Served] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    calls: list[Ended] = field(default_factory=list)
    # For each worker, the moments at which it had waited a little and then reached the server.
    pulses: dict[str, list[float]] = field(default_factory=dict)
    # For each worker, from when to when it could not reach the pace.
    alone: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    # When each killed worker died.
    kills: dict[str, float] = field(default_factory=dict)
    # When the server went, and when it answered again.
    downtimes: list[tuple[float, float]] = field(default_factory=list)
    # When each breaker's workflow was first terminated.
    terminations: dict[str, float] = field(default_factory=dict)
    terminated: int = 0
    database_crashes: int = 0
    # The times that a query proved the breakers to have no worker.
    desertions: int = 0
    # What did not go as a fault had planned.
    surprises: list[str] = field(default_factory=list)
    # The kinds of task that were served in full once the faults had stopped.
    recovered: set[Kind] = field(default_factory=set)

    def end(self, task: str, ending: Bill | str) -> None:
        self.endings[task] = ending
        if isinstance(ending, Bill):
            self.refusals.update(ending.refused_by)
            self.memories_stored += ending.is_stored

    @property
    def has_streamed_early(self) -> bool:
        return any(not piece.final for pieces in self.pieces.values() for piece in pieces)

    def bills(self, kind: Kind | None = None) -> dict[str, Bill]:
        return {
            id: each
            for id, each in self.endings.items()
            if isinstance(each, Bill) and kind in (None, self.orders[id].kind)
        }

    def note_reach(self, worker: str, moment: float, *, is_lost: bool) -> None:
        spells = self.alone.setdefault(worker, [])
        since = spells.pop()[0] if spells and spells[-1][1] == math.inf else moment
        spells.append((since, math.inf if is_lost else moment))

    def was_alone(self, worker: str, since: float, until: float) -> bool:
        return any(lost <= until and since <= found for lost, found in self.alone.get(worker, ()))
