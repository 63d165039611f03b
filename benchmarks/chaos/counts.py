"""Holds recloser's counts to the bound on what a crash can lose, in docs/operating.md."""

import asyncio
import math
from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.chaos.app import MODELS, PULSE_SECONDS, SLACK
from benchmarks.chaos.checks import Finding
from benchmarks.chaos.record import Record
from benchmarks.chaos.waiting import eventually
from recloser import Breakers
from recloser.breakers.circuit.calm import LONGEST_WAIT

# The longest that a worker keeps a count before it sends it.
BREAKER_DELAY = SCORECARD_DELAY = LONGEST_WAIT
# The same within a minute of a failure, and after the last of a run of calls.
_PROMPT_DELAY = 4.0
# After the server's return: one call's time-out, and the longest wait between resends.
_RECONNECT = 7.0


class Count(NamedTuple):
    name: str
    counted: int
    happened: int
    # What killed workers may not have sent yet.
    at_risk: int
    # An attempt can run out of time before the provider has its request, and it counts.
    most: int


async def counts_held(record: Record, breakers: Breakers) -> Finding:
    counts: list[Count] = []

    async def have_arrived() -> bool:
        counts[:] = await _read(record, breakers)
        return all(each.counted >= each.happened - each.at_risk for each in counts)

    await asyncio.sleep(_PROMPT_DELAY + SLACK)  # so that a count that is too high shows
    await eventually(have_arrived)
    problems = [
        f"{each.name}: {each.counted} is not from {each.happened - each.at_risk} to {each.most}"
        for each in counts
        if not each.happened - each.at_risk <= each.counted <= each.most
    ]
    if not counts:
        problems.append("the counts could not be read")
    twice = len({(c.worker, c.call) for c in record.calls}) - len({c.call for c in record.calls})
    lines = [
        f"{each.name}: {max(0, each.happened - each.counted)} of {each.happened} lost, "
        f"where the bound is {each.at_risk}"
        for each in counts
    ]
    evidence = "\n".join([*lines, f"{twice} calls ended on two workers"])
    return Finding("Counts lost in crashes stay inside the bound", evidence, problems)


async def _read(record: Record, breakers: Breakers) -> list[Count]:
    totals = {status.name: status.totals for status in await breakers.status()}
    cards = {name: guard.counts for name, guard in (await breakers.scorecard()).guards.items()}
    counts = []
    for guard, models in MODELS.items():
        for model in models:
            if (name := f"{guard}@{model}") not in record.terminations:
                of = totals.get(name)
                counted = of.ok + of.noops + of.errors if of else 0
                counts.append(_attempts(name, counted, [model], BREAKER_DELAY, record))
        card = cards.get(guard, {})
        counted = round(card.get("model_attempts", 0))
        counts.append(_attempts(f"{guard} attempts", counted, models, SCORECARD_DELAY, record))
        # A retried workflow task ends its calls again, and each must count once.
        calls = {c.call: (c.worker, c.at) for c in record.calls if c.guard == guard}
        counted = round(card.get("calls", 0))
        counts.append(_count(f"{guard} calls", counted, [*calls.values()], SCORECARD_DELAY, record))
    return counts


def _attempts(
    name: str, counted: int, models: Sequence[str], delay: float, record: Record
) -> Count:
    ends = [(r.worker, r.at + r.seconds) for r in record.requests if r.model in models]
    begun = sum(each.model in models for each in record.attempts)
    return _count(name, counted, ends, delay, record)._replace(most=begun)


def _count(
    name: str, counted: int, events: Sequence[tuple[str, float]], delay: float, record: Record
) -> Count:
    """`events` are the worker that had something to count, and when."""
    sent = {
        worker: _earlier(record, worker, _last_contact(record, worker), delay + SLACK)
        for worker in record.kills
    }
    at_risk = sum(at > sent.get(worker, math.inf) for worker, at in events)
    return Count(name, counted, len(events), at_risk, most=len(events))


def _last_contact(record: Record, worker: str) -> float:
    """When a killed worker was last sure to reach the server."""
    moment = record.kills[worker]
    for went, returned in reversed(record.downtimes):
        if went <= moment and _earlier(record, worker, moment, _RECONNECT) <= returned:
            moment = went
    return moment


def _earlier(record: Record, worker: str, moment: float, seconds: float) -> float:
    """So long before a moment, by the worker's pulse, which slows down when the machine does."""
    pulses = record.pulses.get(worker, [])
    index = bisect(pulses, moment) - 1 - math.ceil(seconds / PULSE_SECONDS)
    return pulses[index] if index >= 0 else -math.inf
