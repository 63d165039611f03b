"""When counts with no news are sent, and what a route keeps of its keys."""

import math

import pytest

from benchmarks.chaos.counts import BREAKER_DELAY, SCORECARD_DELAY
from recloser import BreakerPolicy
from recloser.breakers.base.faults import Fault
from recloser.breakers.circuit.calm import Calm
from recloser.breakers.circuit.keys import MOST_KEYS, has_room, with_successes
from recloser.breakers.circuit.machine import Sample
from recloser.breakers.circuit.state import BreakerBatch, BreakerState
from recloser.breakers.circuit.status import Identity


def batches(calls):
    """For each batch: when it goes, and when the first of its calls was."""
    calm, sent, first = Calm(), [], None
    for at in [*calls, math.inf]:
        if first is not None and calm.due <= at:
            sent.append((calm.due, first))
            calm.sent(calm.due)
            first = None
        first = at if first is None else first
        calm.counted(at)
    return sent


@pytest.mark.parametrize("gap", [0.025, 0.5, 1.9, 2.5, 7, 40])
def test_steady_successes_make_few_batches_and_none_waits_past_the_bound(gap):
    sent = batches([number * gap for number in range(int(600 / gap))])
    assert len(sent) <= 600 / 15 + 15
    assert max(at - first for at, first in sent) <= min(BREAKER_DELAY, SCORECARD_DELAY) + 1e-9


@pytest.mark.parametrize("calls", [[0], [0, 5, 10, 15, 20], [n / 2 for n in range(1000)]])
def test_counts_show_just_after_a_run(calls):
    assert batches(calls)[-1][0] <= calls[-1] + 2


def test_successes_are_news_for_a_minute_after_trouble():
    calm = Calm()
    assert calm.holds(0)
    calm.troubled(100)
    assert (calm.holds(159), calm.holds(160)) == (False, True)


def test_a_route_adds_up_a_keys_successes_until_it_is_idle_for_a_day():
    counts = with_successes(with_successes({}, {"a": 1, "b": 2}, 0), {"a": 3}, 50_000)
    assert counts == {"a": (4, 50_000), "b": (2, 0)}
    assert with_successes(counts, {}, 90_000) == {"a": (4, 50_000)}


def test_a_route_has_no_room_for_long_keys_or_too_many():
    assert has_room("k" * 100, MOST_KEYS - 1)
    assert not any([has_room("k", MOST_KEYS), has_room("k" * 101, 0), has_room("é" * 20, 0)])


def test_earlier_successes_keep_one_failure_from_looking_normal():
    identity = Identity(guard="g", route="r", key="k")
    samples = Sample(generation=0, at=1, fault=Fault.of("timeout")), Sample(generation=0, at=2)
    batch = BreakerBatch(
        sender="w", number=1, identity=identity, policy=BreakerPolicy(), samples=samples
    )
    state = BreakerState(identity=identity)
    assert state.take(batch, 3).status.required_streak > 10
    assert state.take(batch.but(earlier=400), 3).status.required_streak == 3
