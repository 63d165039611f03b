"""The scorecard of the fleet and of each guard, from their hourly counts."""

from collections.abc import Mapping, Sequence

from recloser.breakers.cards import Card, DegradedTask
from recloser.breakers.metrics import Counts, Reading, Thresholds, added, read_all
from recloser.breakers.names import TASKS, matches
from recloser.breakers.status import State, Status
from recloser.breakers.values import Frozen


class GuardScore(Frozen):
    metrics: dict[str, Reading]
    counts: dict[str, float]
    gate: Status | None = None


class Degradation(Frozen):
    """How often tasks degrade, and how good degraded answers are beside normal ones."""

    tasks: int
    degraded_tasks: int
    degraded_rate: float | None
    fallback_rate: float | None
    normal_quality: float | None
    degraded_quality: float | None
    latest: tuple[DegradedTask, ...]


class Scorecard(Frozen):
    version: int = 1
    start: float
    end: float
    metrics: dict[str, Reading]
    counts: dict[str, float]
    guards: dict[str, GuardScore]
    degradation: Degradation

    @property
    def problems(self) -> list[str]:
        """Every red metric and open gate."""
        readings = {"the fleet": self.metrics} | {n: g.metrics for n, g in self.guards.items()}
        red = [
            f"{metric} is red for {owner}"
            for owner, metrics in readings.items()
            for metric, reading in metrics.items()
            if reading.status == "red"
        ]
        gates = (guard.gate for guard in self.guards.values())
        return red + [f"{g.name} is {g.state}" for g in gates if g and g.state is not State.CLOSED]


def scorecard(
    cards: Sequence[Card], start: float, end: float, thresholds: Mapping[str, Thresholds]
) -> Scorecard:
    """A guard's own thresholds outrank `thresholds`, which outrank the defaults."""
    counts = {card.guard: card.between(start, end) for card in cards}
    # Several guards share the credit for one useful outcome.
    fleet = added(*counts.values()) | {"useful": counts.get(TASKS, {}).get("useful", 0.0)}
    latest = [task for card in cards for task in card.degraded_tasks if start <= task.at <= end]
    return Scorecard(
        start=start,
        end=end,
        metrics=read_all(fleet, thresholds),
        counts=fleet,
        guards={
            card.guard: GuardScore(
                metrics=read_all(counts[card.guard], {**thresholds, **card.critical}),
                counts=counts[card.guard],
                gate=card.gate,
            )
            for card in sorted(cards, key=lambda card: card.guard)
            if card.guard != TASKS
        },
        degradation=Degradation(
            tasks=int(fleet.get("tasks", 0)),
            degraded_tasks=int(fleet.get("degraded_tasks", 0)),
            degraded_rate=_ratio(fleet, "degraded_tasks", "tasks"),
            fallback_rate=_ratio(fleet, "fallbacks", "calls"),
            normal_quality=_ratio(fleet, "normal_quality", "normal_scored"),
            degraded_quality=_ratio(fleet, "degraded_quality", "degraded_scored"),
            latest=tuple(latest),
        ),
    )


def of_guards(cards: Sequence[Card], pattern: str) -> list[Card]:
    """The cards of the matching guards, and that of whole tasks."""
    kept = [card for card in cards if card.guard == TASKS or matches(card.guard, pattern)]
    if pattern != "*" and all(card.guard == TASKS for card in kept):
        raise LookupError(f"no guard matches {pattern!r}")
    return kept


def _ratio(counts: Counts, part: str, whole: str) -> float | None:
    return counts.get(part, 0.0) / counts[whole] if counts.get(whole) else None
