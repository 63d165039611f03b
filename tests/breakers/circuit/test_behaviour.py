"""Whose trouble a failure is: a worker's, a caller's, a key's or the route's."""

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recloser import BreakerPolicy
from recloser.breakers.base.faults import Fault
from recloser.breakers.circuit import blame, machine
from recloser.breakers.circuit.local import LocalBreaker, divided
from recloser.breakers.circuit.machine import Sample
from recloser.breakers.circuit.state import BreakerBatch, BreakerState
from recloser.breakers.circuit.status import Identity, Status

POLICY = BreakerPolicy()


class Route:
    """The shared breakers of a route and its keys, and each worker's side of them, with no lag."""

    def __init__(self, workers="a"):
        self.workers, self.now, self.shared, self.locals = workers, 1e6, {}, {}
        self._numbers = itertools.count()

    def state(self, key=None):
        identity = Identity(guard="g", route="r", key=key)
        return self.shared.setdefault(key, BreakerState(identity=identity))

    def seen(self, worker, key=None):
        view, blank = self.state(key).status, Status.of(self.state(key).identity)
        known = self.locals.get((worker, key)) or LocalBreaker.begin(blank, POLICY, worker)
        self.locals[worker, key] = known.seeing(view)
        return self.locals[worker, key]

    @property
    def alerts(self):
        return [alert.kind for alert in self.state().outbox.alerts]

    def refuses(self, worker="a", key=None):
        route = self.seen(worker)
        overruled = route.stops_all_keys and route.refusal(self.now)
        return bool(overruled or self.seen(worker, key).refusal(self.now))

    def stands_aside(self, worker):
        return self.seen(worker).stands_aside(len(self.workers) - 1, self.now)

    def attempt(self, reason=None, worker="a", key=None, argument=None, caller="", seconds=0.01):
        self.now += seconds
        fault = reason and Fault.of(reason)
        # An activity's are doubtful once it has worked for the key.
        has_worked = self.state(key).breaker.evidence.last_success > 0 and argument is not None
        doubtful = ("noop", "unclassified", "null_output") if has_worked else ("noop",)
        is_weak = fault and (blame.may_be_the_callers(fault) or reason in doubtful)
        sample = Sample(
            generation=0,
            at=self.now,
            fault=fault,
            worker=worker,
            peers=len(self.workers) - 1,
            argument=str(argument) if is_weak else None,
            caller=f"workflow {caller}",
        )
        if key is not None:
            sample, for_route = divided(sample, key, self.seen(worker), self.now)
            self._report(for_route, worker, None)
        self._report(sample, worker, key)

    def _report(self, sample, worker, key):
        local, state = self.seen(worker, key), self.state(key)
        if state.breaker.probe_is_due(self.now):
            sample = sample.but(lease="probe")
            state = state.but(breaker=machine.lease(state.breaker, "probe", 9, self.now))
        own = sample.but(generation=local.local.generation)
        self.locals[worker, key] = local.recording(own, self.now)
        batch = BreakerBatch(
            sender=worker,
            number=next(self._numbers),
            identity=state.identity,
            policy=POLICY,
            samples=(sample.but(generation=state.breaker.generation),),
        )
        self.shared[key] = state.take(batch, self.now).tick(self.now)

    def wasted(self, attempts):
        """How many of these attempts are let through."""
        through = 0
        for fields in attempts:
            if not self.refuses(fields.get("worker", "a"), fields.get("key")):
                self.attempt(**fields)
                through += 1
        return through


@pytest.mark.parametrize("reason", ["bad_key", "forbidden", "missing_key", "connection"])
def test_one_sick_worker_stands_aside_is_named_once_and_comes_back(reason):
    route, failed = Route("abc"), 0
    for worker in "aaaa" + "abc" * 100:
        assert not route.refuses(worker)
        if not route.stands_aside(worker):
            route.attempt(reason if worker == "a" else None, worker, seconds=0.1)
            failed += worker == "a"
    assert failed < 12
    [alert] = route.state().outbox.alerts
    assert (alert.kind, alert.reason) == ("worker_aside", reason)
    assert alert.text.startswith("Worker a stands aside from g@r")
    route.now += 30
    assert not route.stands_aside("a")
    route.attempt(worker="a")
    assert (route.alerts, route.state().status.ailing) == (["worker_aside", "worker_back"], ())


@pytest.mark.parametrize(
    ("workers", "reason", "requests"),
    [
        ("a", "bad_key", 1),
        ("a", "connection", 3),
        ("ab", "bad_key", 2),
        ("abcdefghij", "bad_key", 3),
        ("abcdefghij", "connection", 3),
        ("abc", "no_credit", 1),
        ("a", "null_output", 3),
        ("a", "overloaded", 3),
    ],
)
def test_a_fleet_that_is_all_sick_opens_the_breaker_and_blames_no_worker(workers, reason, requests):
    route = Route(workers)
    assert route.wasted({"reason": reason, "worker": each} for each in workers * 40) == requests
    route.now += 60
    assert route.wasted({"worker": each} for each in workers) == len(workers)
    assert route.alerts == ["opened", "closed"]


def test_one_stray_failure_of_a_worker_is_no_alert():
    route = Route("ab")
    for reason, worker in [("bad_key", "a"), (None, "b"), (None, "a")]:
        route.attempt(reason, worker)
    assert route.alerts == []


def test_a_sick_worker_leaves_the_probe_to_the_others():
    route = Route("abc")
    route.attempt("bad_key", "a")
    route.wasted({"reason": "overloaded", "worker": "b"} for _ in range(9))
    route.now += 30
    assert route.state().breaker.probe_is_due(route.now)
    assert (route.stands_aside("a"), route.stands_aside("b")) == (True, False)


def test_a_worker_whose_hand_backs_nobody_takes_counts_as_alone():
    route = Route("ab")
    route.attempt("bad_key")
    assert route.seen("a").asked(9, route.now).peers(1, route.now) == 1
    assert route.seen("a").asked(10, route.now).peers(1, route.now) == 0
    route.attempt(worker="b")
    assert route.seen("a").asked(20, route.now).peers(1, route.now) == 1


@pytest.mark.parametrize(
    ("reason", "first"),
    [("bad_key", 2), ("model_not_found", 2), ("no_credit", 60), ("quota_exhausted", 60)],
)
def test_a_persistent_failure_is_confirmed_early_unless_the_provider_stated_it(reason, first):
    route, waits = Route(), []
    for _ in range(2):
        route.attempt(reason)
        waits.append(route.state().breaker.next_probe - route.now)
        route.now += waits[-1]
    assert waits == pytest.approx([first, 60])


@pytest.mark.parametrize("reason", ["bad_request", "cut_off", "noop"])
@pytest.mark.parametrize("keys", [[None], ["t"], list("tuvwx")])
def test_different_requests_that_all_fail_alike_open_it_until_one_succeeds(reason, keys):
    route = Route()
    attempts = [{"reason": reason, "argument": n, "key": keys[n % len(keys)]} for n in range(40)]
    assert route.wasted(attempts) == 10
    route.now += 5
    assert route.wasted(attempts) == 1
    route.now += 5
    assert route.wasted([{"key": keys[0]}] * 5) == 5


def test_a_route_that_worked_opens_when_several_callers_fail_alike():
    route = Route()
    route.attempt()
    attempts = ({"reason": "bad_request", "argument": n, "caller": n} for n in range(40))
    assert route.wasted(attempts) == 10


@pytest.mark.parametrize("key", [None, "t"])
def test_one_bad_request_repeated_never_opens_it(key):
    failure = {"reason": "bad_request", "argument": 1, "key": key, "seconds": 1}
    assert Route().wasted(failure | {"caller": n} for n in range(200)) == 200


@pytest.mark.parametrize("reason", ["bad_request", "noop", "unclassified", "null_output"])
def test_a_key_whose_calls_all_fail_opens_its_own_breaker_though_others_succeed(reason):
    route, wasted = Route(), 0
    route.attempt(key="broken")
    for n in range(100):
        failure = {"reason": reason, "key": "broken", "argument": n, "caller": n, "seconds": 0.03}
        wasted += route.wasted([failure])
        assert route.wasted([{"key": "sound"}, {"key": None}]) == 2
    assert wasted == 10
    route.now += 5
    assert route.wasted([failure] * 5) == 1
    assert [alert.kind for alert in route.state("broken").outbox.alerts] == ["opened"]
    route.now += 10
    assert (route.wasted([{"key": "broken"}] * 5), route.alerts) == (5, [])


def test_one_workflow_stops_its_key_only_a_minute_after_the_keys_last_success():
    route = Route()
    route.attempt(key="t")
    attempts = [{"reason": "unclassified", "key": "t", "argument": n} for n in range(40)]
    assert route.wasted(attempts[:20]) == 20
    route.now += 60
    route.attempt(key="sound")
    assert route.wasted(attempts[20:]) == 1


def test_searches_that_often_find_nothing_need_a_longer_run():
    route, chance = Route(), random.Random(1)
    reasons = [None, "noop"] * 20 + [chance.choice([None, "noop", "noop"]) for _ in range(1000)]
    attempts = [{"reason": each, "argument": n, "caller": n} for n, each in enumerate(reasons)]
    assert route.wasted(attempts) == len(attempts)


@pytest.mark.parametrize("reason", ["overloaded", "connection", "timeout", "null_output"])
@pytest.mark.parametrize(("calls_each", "requests"), [(1, 3), (3, 7)])
def test_failures_of_the_route_count_for_all_keys_with_one_alert(reason, calls_each, requests):
    route = Route()
    keys = [f"tenant{n}" for n in range(40) for _ in range(calls_each)]
    assert route.wasted({"reason": reason, "key": key} for key in keys) == requests
    for pause in (10, 100):
        for key in set(route.shared) - {None}:
            for alert in route.state(key).outbox.alerts:
                grouping = route.state().grouping.add(alert, route.now)
                route.shared[None] = route.state().but(grouping=grouping)
        route.now += pause
        route.shared[None] = route.state().tick(route.now)
        assert route.wasted({"key": key} for key in keys) == len(keys)
    assert route.alerts == ["opened", "closed"]


def test_an_account_that_keyless_calls_find_empty_stops_no_key():
    route = Route()
    route.attempt("no_credit")
    assert (route.refuses(), route.refuses(key="t")) == (True, False)


@pytest.mark.parametrize("keys", [[None], [f"tenant{n}" for n in range(20)]])
def test_fifteen_percent_steady_noops_refuse_under_one_percent_of_calls(keys):
    route, chance, refused = Route(), random.Random(1), 0
    for _ in range(2000):
        route.now += 0.5
        reason = "null_output" if chance.random() < 0.15 else None
        refused += not route.wasted([{"reason": reason, "key": chance.choice(keys)}])
    assert refused < 20


OWN_ERRORS = ["bad_request", "cut_off", "context_length", "refusal", "non_retryable", "deadline"]
ACCOUNT_ERRORS = ["no_credit", "bad_key", "throttled", "store_corrupt", "unclassified"]
RUNS = st.one_of(
    # Two callers' own errors; anything at all from two tenants; any number of empty accounts.
    st.tuples(st.sampled_from(OWN_ERRORS), st.none(), st.sampled_from("xy")),
    st.tuples(st.sampled_from([*OWN_ERRORS, "server_error", "null_output"]), st.sampled_from("xy")),
    st.tuples(st.sampled_from(ACCOUNT_ERRORS), st.sampled_from("stuvw")),
)


@given(st.lists(st.tuples(RUNS, st.integers(1, 30), st.floats(0, 0.1), st.booleans()), max_size=12))
def test_no_load_key_or_mix_of_callers_own_errors_makes_another_call_fall_back(runs):
    route, numbers = Route("ab"), itertools.count()
    for worker in route.workers:
        route.attempt(worker=worker)
    for (reason, key, *caller), length, seconds, is_followed_by_success in runs:
        for number in itertools.islice(numbers, length):
            worker = route.workers[number % 2]
            if not route.refuses(worker, key):
                route.attempt(reason, worker, key, number, "".join(caller), seconds)
        for worker, innocent in itertools.product(route.workers, (None, "innocent")):
            assert not route.refuses(worker, innocent)
            assert not route.stands_aside(worker)
            if is_followed_by_success:
                route.attempt(worker=worker, key=innocent)
