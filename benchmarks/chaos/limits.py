"""What must hold of the cap and the pace, by the provider's record."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence

from benchmarks.chaos.app import CAP, CAPPED, PACE, PACE_REQUESTS, PACE_SECONDS, PACED
from benchmarks.chaos.checks import ROUNDING, Finding
from benchmarks.chaos.record import Record, Served

# A request was let through at some moment from its attempt's start to its arrival.
Passage = tuple[float, float]


def cap_held(record: Record, cap: float) -> Finding:
    requests = [each for each in record.requests if each.model == CAPPED]
    billed, refused = sum(each.usd for each in requests), record.refusals[CAP]
    problems = [f"the provider billed ${billed:.5f}"] if billed > cap + ROUNDING else []
    if not refused:
        problems.append("no call found the cap spent, so it was not put to the test")
    later = sum(each.at > record.terminations.get(CAP, math.inf) for each in requests)
    evidence = (
        f"{billed / cap:.1%} of ${cap:g} was billed; {later} requests came after its workflow "
        f"was terminated, and {refused} calls found it spent"
    )
    return Finding("The cap is not overspent", evidence, problems)


def pace_held(record: Record) -> Finding:
    """A worker that cannot reach the pace keeps one of its own, so those are counted apart."""
    starts = defaultdict(list)
    for attempt in sorted((a for a in record.attempts if a.model == PACED), key=lambda a: a.at):
        starts[attempt.task].append(attempt.at)
    requests = [each for each in record.requests if each.model == PACED and each.task in starts]
    senders = defaultdict(list)
    for each in requests:
        is_alone = record.was_alone(each.worker, starts[each.task][0], each.at)
        senders[f"{each.worker}, on its own," if is_alone else "the fleet"].append(each)
    fullest = {who: _fullest(_passages(own, starts)) for who, own in senders.items()}
    problems = [
        f"{who} let {count} requests through in {PACE_SECONDS:g} s"
        for who, count in fullest.items()
        if count > PACE_REQUESTS
    ]
    if not record.refusals[PACE]:
        problems.append("no call found the pace full, so it was not put to the test")
    evidence = (
        f"{len(requests)} requests, {len(requests) - len(senders['the fleet'])} of them while it "
        f"was out of reach; {record.refusals[PACE]} tasks found it full\n"
        f"the fullest span: {fullest.get('the fleet', 0)} of {PACE_REQUESTS} let through by the "
        f"pace, and {_fullest((each.at, each.at) for each in requests)} arrivals of any kind"
    )
    return Finding("The pace is kept", evidence, problems)


def _passages(requests: Sequence[Served], starts: dict[str, list[float]]) -> list[Passage]:
    """A task's nth request cannot have left before its nth attempt began."""
    unused = {task: iter(moments) for task, moments in starts.items()}
    return [(next(unused[each.task], each.at), each.at) for each in requests]


def _fullest(passages: Iterable[Passage]) -> int:
    """The most that lie wholly within one span. A slow machine can only make that fewer."""
    ordered, most = sorted(passages), 0
    for index, (began, _) in enumerate(ordered):
        end = began + PACE_SECONDS
        within = ordered[index : bisect_left(ordered, (end,))]
        most = max(most, sum(arrived < end for _, arrived in within))
    return most
