"""Workers' holdings against a cap's state, with passed-in clocks."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recloser.breakers.base.names import keyed_name
from recloser.breakers.circuit.wake_queue import Waiter
from recloser.breakers.limits.cap import Cap, Holder
from recloser.breakers.limits.holding import Holding
from recloser.breakers.limits.limit import Terms
from recloser.breakers.limits.state import LimitState, Request

DAY = 86400.0


class Server:
    def __init__(self, amount, key=None):
        self.terms = Terms(name="daily", key=key, unit="usd", amount=amount, per=DAY)
        self.state, self.now, self.trips = LimitState(declared=self.terms), 10 * DAY, 0

    def ask(self, holding, *needs, skew=0.0, is_lost=False, is_last=False, **fields):
        request = holding.request(needs, self.now + skew, is_last=is_last)
        fields = {"terms": self.terms, "uptime": 1e6, **fields}
        self.state, answer = self.state.answer(Request(slice=request, **fields), self.now)
        self.trips += 1
        if not is_lost and answer.slice:
            holding.receive(request, answer.slice)
        return answer.slice

    def spend(self, holding, need, cost, skew=0.0):
        now = self.now + skew
        if not holding.take(need, now):
            self.ask(holding, need, skew=skew)
            if not holding.take(need, now):
                return False
        holding.settle(need, cost, now)
        return True

    def drain(self, holding, need, cost):
        return sum(cost for _ in iter(lambda: self.spend(holding, need, cost), False))

    def terminate(self):
        self.state = LimitState.model_validate(self.state.for_memo().to_wire())

    @property
    def alerts(self):
        return [alert.reason for alert in self.state.outbox.alerts]


def holdings(count):
    return [Holding(f"worker {number}", 0.0) for number in range(count)]


MOVES = ["begin", "begin", "ask", "ask", "end", "lose", "report", "kill", "stop", "terminate"]


@given(st.lists(st.tuples(st.sampled_from(MOVES), st.integers(0, 2)), min_size=60, max_size=200))
def test_nothing_that_happens_overspends_a_cap(moves):
    server, workers, billed = Server(5.0), holdings(3), 0.0
    for turn, (move, who) in enumerate(moves):
        holding = workers[who]
        if move == "begin":
            billed += holding.take(1.0, server.now)
        elif move in ("ask", "lose"):
            server.ask(holding, 1.0, 1.0, is_lost=move == "lose")
        elif move == "end" and holding.running:
            holding.settle(1.0, 0.5, server.now)
            billed -= 0.5
        elif move == "report":
            server.ask(holding)
        elif move == "terminate":
            server.terminate()
        elif move in ("kill", "stop"):
            if move == "stop":
                server.ask(holding, is_last=True)
            workers[who] = Holding(f"successor {turn}", 0.0)
        assert billed <= server.state.cap.granted + 1e-9 <= 5.0 + 2e-9


def test_three_workers_use_a_cap_to_within_one_reservation():
    server, workers = Server(50.0), holdings(3)
    spent = 0.0
    while served := sum(server.spend(holding, 1.0, 0.1) for holding in workers):
        spent += 0.1 * served
    assert 49.0 <= spent + server.drain(workers[0], 1.0, 0.1) <= 50.0


@pytest.mark.parametrize("pause", [0.05, 0.5, 5.0])
def test_far_from_the_cap_a_hundred_calls_make_few_round_trips(pause):
    server, [holding] = Server(10_000.0), holdings(1)
    for _ in range(100):
        assert server.spend(holding, 1.0, 0.1)
        server.now += pause
        if holding.owes_report(server.now):
            server.ask(holding)
    assert server.trips <= 3


@pytest.mark.parametrize("pause", [0.05, 0.5, 2.5])
def test_far_from_the_cap_three_workers_make_few_round_trips_and_use_shows_early(pause):
    server, workers = Server(10_000.0), holdings(3)
    for number in range(100):
        assert server.spend(workers[number % 3], 1.0, 0.1)
        server.now += 3 if number == 2 else pause
        for each in (each for each in workers if each.owes_report(server.now)):
            server.ask(each)
        assert number < 2 or server.state.cap.used
    assert server.trips <= 5


def test_running_attempts_crowd_a_cap_and_a_silent_worker_fills_it():
    server, (busy, other) = Server(2.0), holdings(2)
    server.ask(busy, 1.0, 1.0)
    assert server.ask(other, 1.0).outlook == "crowded"
    server.now += 6
    assert server.ask(other, 1.0).outlook == "full"


def test_a_worker_gives_back_a_large_slice_that_it_has_stopped_using():
    server, [holding] = Server(20.0), holdings(1)
    server.ask(holding, *[1.0] * 10)
    assert holding.owes_report(server.now)
    server.ask(holding)
    assert server.state.cap.granted <= 0.1


def test_a_request_that_arrives_again_changes_nothing():
    server, [holding] = Server(20.0), holdings(1)
    first = holding.request([1.0], 0.0)
    cap, _ = server.state.cap.lease(first, 20.0, 0.0)
    assert cap.lease(first, 20.0, 0.0)[0] == cap
    last = first.but(number=2, spent=1.0, is_last=True)
    assert cap.lease(last, 20.0, 0.0)[0].lease(last, 20.0, 0.0)[0].used == 1.0


@given(st.floats(-3 * DAY, 3 * DAY))
def test_a_slice_ends_with_its_period_whatever_the_workers_clock_says(skew):
    server, (old, new) = Server(1000.0), holdings(2)
    server.now += DAY - 10
    assert server.spend(old, 1.0, 1.0, skew)
    assert old.take(1.0, server.now + skew + 9)
    server.now += 10.001
    assert not server.spend(old, 1.0, 1.0, skew)
    assert server.ask(new, *[1.0] * 1000, skew=skew).granted == 1000.0


def test_each_of_a_thousand_keys_has_a_name_and_an_amount_of_its_own():
    servers = [Server(2.0, key=f"tenant/{'x' * 300}{number}") for number in range(1000)]
    assert len({keyed_name("daily", each.terms.key) for each in servers}) == 1000
    assert {each.drain(holdings(1)[0], 1.0, 1.0) for each in servers} == {2.0}


def test_a_thousand_spenders_and_workers_leave_the_memo_small_and_the_sums_whole():
    server = Server(10_000.0)
    for holding in holdings(1000):
        holding.spent = 1.0
        server.ask(holding, spenders={holding.holder: 1.0})
    assert server.state.cap.used == sum(server.state.spenders.values()) == 1000
    assert len(server.state.for_memo().model_dump_json()) < 25_000


def test_operators_are_alerted_once_at_each_mark_and_again_after_a_raise_or_a_turn():
    server, [holding] = Server(10.0), holdings(1)
    server.drain(holding, 1.0, 0.5)
    server.terminate()
    server.drain(holding, 1.0, 0.5)
    assert server.alerts == ["limit_80", "limit_100"]
    server.state = server.state.obey({"usd": 20}, server.now)
    assert server.drain(holding, 1.0, 0.5) == 10.0
    server.now += DAY
    assert server.drain(Holding("next", 0.0), 1.0, 0.5) == 9.5
    assert server.alerts == ["limit_80", "limit_100"] * 3


def test_an_order_that_raises_nothing_says_so():
    state = Server(10.0).state
    for payload in (None, "more", {"usd": -1}, {"tokens": 99}, 5, [20], 10**400):
        after = state.obey(payload, 0.0)
        assert (after.terms.amount, after.orders[-1].took_effect) == (10.0, False)


def test_the_latest_deploy_sets_the_amount_and_keeps_what_was_spent():
    server, (old, new) = Server(10.0), holdings(2)
    server.drain(old, 1.0, 1.0)
    server.ask(new, terms=server.terms.but(amount=15.0), uptime=0.0)
    assert server.drain(old, 1.0, 1.0) == 5.0


def test_a_deploy_that_changes_the_unit_counts_afresh_and_gives_old_workers_nothing():
    server, (old, new) = Server(10.0), holdings(2)
    server.drain(old, 1.0, 1.0)
    assert server.ask(new, 10.0, terms=server.terms.but(unit="tokens"), uptime=0.0).granted == 10
    assert server.ask(old, 1.0) is None


def test_parked_calls_are_woken_by_the_turn_of_the_period():
    server = Server(1.0)
    waiter = Waiter(id="a", workflow_id="w", at=0, waited=0, until=99 * DAY, stopped=False)
    state = server.state.tick(server.now).parking(waiter, server.now)
    assert state.tick(server.now + 60).release(server.now + 61)[1] == ()
    assert state.tick(server.now + DAY).release(server.now + DAY + 1)[1] == (waiter,)


@pytest.mark.parametrize("is_reset", [False, True])
def test_workers_restore_the_count_of_a_deleted_or_reset_workflow(is_reset):
    server, (gone, first, second) = Server(100.0), holdings(3)
    server.ask(first)
    earlier, heard = server.state, []
    for holding in (gone, first, second):
        assert server.spend(holding, 20.0, 20.0)
        server.ask(holding, is_last=holding is gone)
        heard.append(server.state.cap)
    server.state = earlier if is_reset else LimitState(declared=server.terms)
    for holding, account in zip((first, second, first), (*heard[1:], heard[1]), strict=True):
        server.ask(holding, heard=account)
    assert server.state.cap.used == 60


def test_an_account_of_the_last_period_is_not_restored():
    server, (old, new) = Server(100.0), holdings(2)
    server.drain(old, 10.0, 10.0)
    account, server.now = server.state.cap, server.now + DAY
    server.ask(new, heard=account)
    assert server.state.cap.used == 0


def test_slices_add_up_alike_on_every_python():
    cap = Cap(holders={f"worker{number}": Holder(spent=0.1, ceiling=0.1) for number in range(10)})
    assert (cap.used, cap.granted) == (1.0, 1.0)
