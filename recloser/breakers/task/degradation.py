"""The degradation score: how badly a task is going, even while each of its calls succeeds."""

import math
from collections.abc import Iterator, Sequence
from enum import StrEnum
from statistics import mean

from recloser.breakers.base.values import Frozen
from recloser.breakers.task import symptoms
from recloser.breakers.task.action_log import ActionLog
from recloser.breakers.task.symptoms import FADED, FADING


class Level(StrEnum):
    """Ordered by severity, not by spelling: `level >= Level.HIGH` and `level >= "HIGH"` work."""

    LOW = "LOW"
    MODERATE = "MODERATE"
    HIGH = "HIGH"
    CRITICAL = "CRITICAL"

    @classmethod
    def _missing_(cls, value: object) -> "Level | None":
        return cls.__members__.get(str(value).upper())

    def __lt__(self, other: str) -> bool:
        return BEGINS_AT[self] < BEGINS_AT[Level(other)]

    def __le__(self, other: str) -> bool:
        return BEGINS_AT[self] <= BEGINS_AT[Level(other)]

    def __gt__(self, other: str) -> bool:
        return not self <= other

    def __ge__(self, other: str) -> bool:
        return not self < other


BEGINS_AT = {Level.LOW: 0, Level.MODERATE: 20, Level.HIGH: 40, Level.CRITICAL: 60}
ADVICE = {
    Level.LOW: "Carry on.",
    Level.MODERATE: "Carry on, and watch the reasons.",
    Level.HIGH: "Checkpoint: save the task's state, and go on with a fresh context.",
    Level.CRITICAL: "Restart the task from its last good checkpoint.",
}
PARTS = {
    "error_pattern": (0.30, symptoms.error_pattern),
    "fade": (0.25, symptoms.fade),
    "context_quality": (0.20, symptoms.context_quality),
    "behaviour": (0.15, symptoms.behaviour),
    "completion": (0.10, symptoms.completion),
}
# The weighted sum would hide one bad part, so these points make the level HIGH by themselves.
HIGH_ALONE = {"error_pattern": 50, "context_quality": 60}


class Caution(Frozen):
    """A warning. `key` stays the same while `message` changes, so that a task can warn once."""

    key: str
    message: str


class Score(Frozen):
    """From 0 to 100. A part is None where it is not measured, and the worst reason is first.

    `quality` is the mean of the last five qualities that the user scored.
    """

    value: float
    level: Level
    parts: dict[str, float | None]
    reasons: tuple[str, ...]
    warnings: tuple[Caution, ...]
    advice: str
    quality: float | None = None


def score(log: ActionLog, now: float) -> Score:
    parts: dict[str, float | None] = {}
    reasons: list[tuple[float, str]] = []
    total, add = 0.0, math.fsum if log.rules > 1 else sum
    for name, (weight, measure) in PARTS.items():
        found = measure(log, now)
        points = min(100.0, add(symptom.points for symptom in found or ()))
        parts[name] = None if found is None else round(points, 1)
        total += weight * points
        reasons += [(weight * each.points, each.reason) for each in found or () if each.points]
    floors = [(BEGINS_AT[least], why) for least, why in _floors(log, now) if why]
    reasons += floors
    least = [BEGINS_AT[_least_level(log, parts, now)], *(points for points, _ in floors)]
    value = round(max(total, *least), 1)
    level = max(level for level, start in BEGINS_AT.items() if value >= start)
    return Score(
        value=value,
        level=level,
        parts=parts,
        reasons=tuple(dict.fromkeys(reason for _, reason in sorted(reasons, reverse=True))),
        warnings=tuple(_warnings(log, now)),
        advice=ADVICE[level],
        quality=_mean(log, log.qualities[-5:]) if log.qualities else None,
    )


def next_change(log: ActionLog, now: float) -> float | None:
    """When a required component next fades further, if the task does nothing until then."""
    moments = (each.idle_since + span for each in log.components for span in (FADING, FADED))
    return min((moment for moment in moments if moment > now), default=None)


def _least_level(log: ActionLog, parts: dict[str, float | None], now: float) -> Level:
    idle_since = min((component.idle_since for component in log.components), default=math.inf)
    one_bad_part = any((parts[name] or 0) >= points for name, points in HIGH_ALONE.items())
    if one_bad_part or now >= idle_since + FADED:
        return Level.HIGH
    return Level.MODERATE if now >= idle_since + FADING else Level.LOW


def _floors(log: ActionLog, now: float) -> list[tuple[Level, str | None]]:
    """Troubles that set a level by themselves, each with its reason if it is present."""
    if log.rules < 2:
        return []
    invalid = sum(action.invalid for action in log.actions[-20:])
    return [
        (Level.HIGH, log.loop),
        (Level.HIGH, symptoms.restart_loop(log, now)),
        (Level.HIGH, _fall_in_quality(log, share=0.25, errors=3)),
        (Level.HIGH, f"{invalid} of the latest outputs were invalid" if invalid >= 6 else None),
        (Level.MODERATE, symptoms.ignored_memories(log)),
    ]


def _warnings(log: ActionLog, now: float) -> Iterator[Caution]:
    if log.loop is not None:
        yield Caution(key="loop", message=log.loop)
    if (streak := symptoms.longest_streak(log.actions)) >= 5:
        yield Caution(key="errors_in_a_row", message=f"{streak} errors in a row")
    for component in log.components:
        if now >= component.idle_since + FADING:
            message = symptoms.unused_for(component, now)
            yield Caution(key=f"faded:{component.name}", message=message)
    if fall := _fall_in_quality(log, share=0.15, errors=2):
        yield Caution(key="quality_falling", message=fall)
    invalid = [action.invalid for action in log.actions[-20:]]
    latest, earlier = sum(invalid[-10:]), sum(invalid[:-10])
    if latest >= earlier + 3:
        message = f"Validation failures have risen from {earlier} to {latest} in ten actions"
        yield Caution(key="validation_failures_rising", message=message)


def _fall_in_quality(log: ActionLog, share: float, errors: float) -> str | None:
    """A drop of the latest mean by over this share, and over this many standard errors."""
    qualities = log.qualities
    recent = min(5, len(qualities) // 2)
    if recent < 3:
        return None
    earlier = qualities[:-recent]
    before, after = _mean(log, earlier), _mean(log, qualities[-recent:])
    spread = math.hypot(*(quality - before for quality in earlier)) / math.sqrt(len(earlier) - 1)
    noise = spread * math.sqrt(1 / recent + 1 / len(earlier))
    has_fallen = before - after > max(share * abs(before), errors * noise)
    return f"Quality has fallen from {before:.2f} to {after:.2f}" if has_fallen else None


def _mean(log: ActionLog, numbers: Sequence[float]) -> float:
    """`sum` rounds differently from Python 3.12 on, so only the first rules use it."""
    return mean(numbers) if log.rules > 1 else sum(number / len(numbers) for number in numbers)
