"""Holds recloser's counts to the bound on what a crash can lose, which docs/chaos.md states."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.chaos.checks import Finding
from benchmarks.chaos.provider import MODELS
from benchmarks.chaos.record import Record, Served
from recloser import Breakers

# The longest that a worker keeps a count before it sends it.
BREAKER_DELAY = 2.0
KEYED_DELAY = 10.0
SCORECARD_DELAY = 4.0
# For a batch on its way, and timers that ring late on a busy machine.
SLACK = 1.0
# After the server's return: one call's time-out, and the longest wait between resends.
_RECONNECT = 7.0


class Count(NamedTuple):
    name: str
    counted: int
    happened: int
    # What killed workers may not have sent yet.
    at_risk: int


async def counts_held(record: Record, breakers: Breakers) -> Finding:
    totals = {status.name: status.totals for status in await breakers.status()}
    cards = {name: guard.counts for name, guard in (await breakers.scorecard()).guards.items()}
    counts = []
    for guard, models in MODELS.items():
        requests = [each for each in record.requests if each.model in models]
        for model in models:
            if (name := f"{guard}@{model}") not in record.terminations:
                of = totals.get(name)
                counted = of.ok + of.noops + of.errors if of else 0
                own = [each for each in requests if each.model == model]
                counts.append(_count(name, counted, list(_ends(own)), BREAKER_DELAY, record))
        card = cards.get(guard, {})
        # A retried workflow task ends its calls again, and each must count once.
        calls = {c.call: (c.worker, c.at) for c in record.calls if c.guard == guard}
        for name, events in (("model_attempts", _ends(requests)), ("calls", calls.values())):
            counted = round(card.get(name, 0))
            counts.append(_count(f"{guard} {name}", counted, list(events), SCORECARD_DELAY, record))

    problems = [
        f"{each.name}: {each.counted} is not from {each.happened - each.at_risk} to {each.happened}"
        for each in counts
        if not 0 <= each.happened - each.counted <= each.at_risk
    ]
    twice = len({(c.worker, c.call) for c in record.calls}) - len({c.call for c in record.calls})
    lines = [
        f"{each.name}: {each.happened - each.counted} of {each.happened} lost, "
        f"where the bound is {each.at_risk}"
        for each in counts
    ]
    evidence = "\n".join([*lines, f"{twice} calls ended on two workers"])
    return Finding("Counts lost in crashes stay inside the bound", evidence, problems)


def _ends(requests: Sequence[Served]) -> Iterator[tuple[str, float]]:
    return ((each.worker, each.at + each.seconds) for each in requests)


def _count(
    name: str, counted: int, events: Sequence[tuple[str, float]], delay: float, record: Record
) -> Count:
    """`events` are the worker that had something to count, and when."""
    at_risk = sum(
        worker in record.kills and at > _last_contact(record, worker) - delay - SLACK
        for worker, at in events
    )
    return Count(name, counted, len(events), at_risk)


def _last_contact(record: Record, worker: str) -> float:
    """When a killed worker was last sure to reach the server."""
    moment = record.kills[worker]
    for went, returned in reversed(record.downtimes):
        if went <= moment <= returned + _RECONNECT:
            moment = went
    return moment
