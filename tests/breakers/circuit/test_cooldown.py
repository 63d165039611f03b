"""A cooldown ends sooner the more calls it refuses."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recloser import Budget, Cover, Guard, Model
from recloser.breakers.base.budget import Cost
from recloser.breakers.circuit.local import LocalBreaker
from recloser.workflows.guard.guard import spec_of
from tests.breakers.circuit.test_machine import Bench


def refuse(bench, calls):
    bench.state = bench.state.take(bench.batch(waiting=calls), bench.now).tick(bench.now)
    return bench.breaker.next_probe - bench.breaker.since


def gap_at(age, rate, reason="overloaded", policy=None, **probe):
    """The seconds to the next probe, after one that failed so long into an outage."""
    bench = Bench(**{"follows_traffic": True} if policy is None else policy)
    bench.report(reason, times=3)
    bench.wait(age)
    bench.probe(reason, **probe)
    while not bench.breaker.probe_is_due(bench.now):
        bench.wait(max(0.25, 1 / rate))
        refuse(bench, max(1, round(rate / 4)))
    return bench.now - bench.breaker.since


@pytest.mark.parametrize(("age", "rate"), [(20, 4), (20, 40), (600, 0.5), (600, 40), (3600, 4)])
def test_the_gap_is_the_root_of_twice_the_age_over_the_rate(age, rate):
    assert gap_at(age, rate) == pytest.approx(math.sqrt(2 * age / rate), abs=max(0.25, 1 / rate))


def test_billed_probes_are_further_apart():
    assert gap_at(600, 4, "null_output", cost=Cost(usd=0.01)) > 1.2 * gap_at(600, 4)


def test_an_empty_account_is_probed_less_often_at_first_but_within_the_minute():
    bench = Bench(follows_traffic=True)
    bench.report("no_credit")
    assert refuse(bench, 1) == 60
    assert refuse(bench, 19) == 6


def test_no_traffic_brings_a_probe_before_the_time_that_the_provider_named():
    assert gap_at(20, 4000, "throttled", retry_after=30) == 30


@pytest.mark.parametrize(
    "policy", [{}, {"failures": 2}, {"cooldown": 5}, {"recovery": Budget(attempts=10)}]
)
def test_an_explicit_policy_waits_its_whole_cooldown_unless_it_says_otherwise(policy):
    assert gap_at(60, 40, policy=policy) == 15
    assert gap_at(60, 40, policy={**policy, "follows_traffic": True}) < 2


def test_a_guard_or_cover_with_no_policy_follows_the_traffic():
    assert spec_of(Guard("g", routes=[Model("openai:gpt-4o")])).breaker.follows_traffic
    assert Cover.agents().breaker.follows_traffic


def test_traffic_that_begins_in_a_long_cooldown_ends_it():
    bench = Bench(follows_traffic=True)
    bench.report("overloaded", times=3)
    bench.wait(3600)
    bench.probe("overloaded")
    bench.wait(100)
    assert refuse(bench, 1) == 300
    assert refuse(bench, 79) == 90


def test_calls_refused_during_a_probe_count_towards_the_next():
    bench = Bench(follows_traffic=True)
    bench.report("overloaded", times=3)
    bench.wait(5)
    bench.lease()
    assert refuse(bench, 20) == 30  # the lease is not cut short
    bench.report("overloaded", lease="probe")
    assert refuse(bench, 0) == 2


def test_traffic_does_not_lift_a_lock_out():
    bench = Bench(follows_traffic=True)
    bench.report("overloaded", times=3)
    bench.order("lock_out")
    refuse(bench, 10**6)
    bench.wait(60)
    assert not bench.lease()


@given(st.lists(st.integers(0, 10**6), max_size=8))
def test_a_probe_only_ever_comes_forward_and_not_within_half_a_second(counts):
    bench = Bench(follows_traffic=True)
    bench.report("overloaded", times=3)
    gaps = [5, *(refuse(bench, calls) for calls in counts), 0.5]
    assert gaps == sorted(gaps, reverse=True)


def test_a_worker_sees_that_the_probe_has_come_forward():
    bench = Bench(follows_traffic=True)
    bench.report("overloaded", times=3)
    worker = LocalBreaker.begin(bench.state.status.but(generation=0), bench.policy, "w")
    worker = worker.seeing(bench.state.status)
    assert worker.refusal(bench.now + 2) is not None
    refuse(bench, 40)
    assert worker.seeing(bench.state.status).refusal(bench.now + 2) is None
