"""A provider's page and alerts, with its routes' breakers, as their letters go to and fro."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recloser import BreakerPolicy
from recloser.breakers.base import names
from recloser.breakers.base.faults import Fault
from recloser.breakers.circuit.alerts.incidents import Alert
from recloser.breakers.circuit.machine import CLOSED, Sample
from recloser.breakers.circuit.providers.letters import Directive, Report
from recloser.breakers.circuit.providers.provider import ProviderBatch, ProviderState
from recloser.breakers.circuit.state import BreakerBatch, BreakerState
from recloser.breakers.circuit.status import Identity, Order
from tests.breakers.circuit.test_sharing import route

PROVIDER = "provider:p"


class Account:
    """Guards named by letters, each with a model of the same name."""

    def __init__(self, guards):
        self.now, self.numbers, self.alerts = 1e6, itertools.count(), []
        self.members = {guard: route(guard, guard) for guard in guards}
        self.states = {PROVIDER: ProviderState(identity=Identity.of_provider("p"))}
        self.roll_call()

    @property
    def page(self):
        return self.states[PROVIDER].status

    @property
    def told(self):
        return [(alert.kind, alert.name) for alert in self.alerts]

    @property
    def unpaired(self):
        return {name for name, kind in {n: k for k, n in self.told}.items() if kind != "closed"}

    def roll_call(self):
        state = self.states[PROVIDER]
        batch = ProviderBatch(**self._from(state), members=tuple(self.members.values()))
        self._write(state.take(batch, self.now))

    def fail(self, guard, reason, key=None):
        for _ in range(3):
            self._attempt(guard, key, Fault.of(reason))
        self.wait(10)

    def heal(self, guard, key=None):
        self._attempt(guard, key, None)
        self.wait(10)

    def hear_from_format_1(self, guard):
        state = self._state(self.members[guard].identity)
        self._write(state.take(BreakerBatch(**self._from(state), policy=BreakerPolicy()), self.now))

    def order(self, name, action):
        self._write(self.states[name].obey(Order(action=action), self.now))
        self.wait(10)

    def wait(self, seconds):
        self.now += seconds
        for name in list(self.states):
            self._write(self.states[name])

    def _state(self, identity):
        return self.states.get(identity.name) or BreakerState(identity=identity)

    def _from(self, state):
        return {"sender": "w", "number": next(self.numbers), "identity": state.identity}

    def _attempt(self, guard, key, fault):
        self.now += 0.01
        member = self.members[guard]
        state = self._state(member.identity.but(key=key))
        lease = None if state.breaker.state is CLOSED else "probe"
        sample = Sample(generation=state.breaker.generation, at=self.now, fault=fault, lease=lease)
        facts = {"policy": BreakerPolicy(), "keeps_outages": True, "upstream": member.upstream}
        batch = BreakerBatch(**self._from(state), **facts, samples=(sample,))
        self._write(state.take(batch, self.now))
        if key is not None:  # a key's attempts also reach the breaker of its route
            whole = self._state(member.identity)
            self._write(whole.take(BreakerBatch(**self._from(whole), **facts), self.now))

    def _write(self, state):
        written = [state]
        letters = []
        while written:
            state = written.pop().tick(self.now)
            self.states[state.identity.name] = state.but(letters=(), outbox=type(state.outbox)())
            letters += [(each.to, each.signal, each.payload) for each in state.letters]
            if state.identity.key is None:
                self.alerts += state.outbox.alerts
            else:
                whole = state.identity.but(key=None)
                letters += [(whole, names.GROUP_SIGNAL, e.to_wire()) for e in state.outbox.alerts]
            if letters:
                written.append(self._delivered(*letters.pop(0)))

    def _delivered(self, to, signal, payload):
        state = self._state(to)
        if signal == names.REPORT_SIGNAL:
            return state.hear(Report.model_validate(payload), self.now)
        if signal == names.GROUP_SIGNAL:
            return state.group(Alert.model_validate(payload), self.now)
        return state.follow(Directive.model_validate(payload), self.now)


@pytest.mark.parametrize("others", [["overloaded"], ["model_not_found", "forbidden"]])
def test_the_page_closes_with_the_shared_incident_though_a_route_has_its_own_trouble(others):
    account = Account("abc")
    for guard, reason in zip("bc", others, strict=False):
        account.fail(guard, reason)
    account.fail("a", "no_credit")
    assert (account.page.state, account.page.reason) == ("open", "no_credit")
    account.heal("a")
    assert (account.page.state, account.page.cause) == ("closed", None)
    assert account.page.routes["b@b"] == f"open: {others[0]}"


def test_the_page_stays_open_until_the_incidents_last_route_closes():
    account = Account("ab")
    for guard in "ab":
        account.fail(guard, "overloaded")
    account.heal("a")
    assert (account.page.state, account.page.reason) == ("open", "overloaded")
    account.heal("b")
    assert account.page.state == "closed"


def test_the_page_gives_the_cause_that_holds_now():
    account = Account("a")
    account.fail("a", "no_credit")
    since = account.page.since
    account.fail("a", "bad_key")
    assert (account.page.reason, account.page.since) == ("bad_key", since)


def test_a_terminated_breakers_incident_ends_at_the_next_roll_call():
    account = Account("a")
    account.fail("a", "no_credit")
    del account.states["a@a"]
    account.roll_call()
    assert account.page.state == "closed"
    assert account.told == [("opened", "a@a"), ("closed", "a@a")]


def test_incidents_are_listed_by_when_they_began_whichever_ends_first():
    account = Account("abc")
    reasons = ["model_not_found", "overloaded", "forbidden"]
    for guard, reason in zip("abc", reasons, strict=True):
        account.fail(guard, reason)
    for guard in "cba":
        account.heal(guard)
        assert [each.cause.reason for each in account.page.incidents] == reasons[::-1]


@pytest.mark.parametrize("healing", ["ab", "ba"])
def test_a_route_that_was_announced_alone_closes_under_its_own_name_as_it_heals(healing):
    account = Account("ab")
    for guard in "ab":
        account.fail(guard, "overloaded")
    assert account.told == [("opened", "a@a"), ("opened", PROVIDER)]
    for guard in healing:
        account.order(f"{guard}@{guard}", "reset")
        assert ("a@a" in account.unpaired) == (account.states["a@a"].status.state == "open")
    assert account.told[2:] == [("closed", "a@a"), ("closed", PROVIDER)]
    assert account.alerts[2].text.startswith("a@a closed")


def test_a_routes_own_alert_is_closed_after_its_providers_lock_out():
    account = Account("abc")
    account.fail("a", "timeout")
    account.order(PROVIDER, "lock_out")
    assert account.unpaired == {"a@a", PROVIDER}
    account.order(PROVIDER, "reset")
    assert account.unpaired == set()


def test_a_route_that_gave_up_before_its_providers_lock_out_closes_once():
    account = Account("abc")
    account.fail("c", "overloaded")
    account.wait(200_000)
    account.fail("c", "overloaded")
    assert len(account.page.incidents) == 1
    for action in ("lock_out", "reset"):
        account.order(PROVIDER, action)
    assert (account.told.count(("closed", "c@c")), account.unpaired) == (1, set())


@pytest.mark.parametrize("guards", ["a", "ab"])
@pytest.mark.parametrize(("opening", "closing"), [(0, 100), (100, 0), (0, 0), (100, 100)])
def test_keys_close_under_the_names_that_announced_them(guards, opening, closing):
    account = Account(guards)
    for key in "tuv":
        account.fail("a", "no_credit", key)
        account.wait(opening)
    account.wait(100)
    announced = account.unpaired
    for key in "tuv":
        account.heal("a", key)
        account.wait(closing)
    account.wait(100)
    assert announced == {name for kind, name in account.told if kind == "closed"}
    assert sum(alert.count for alert in account.alerts if alert.kind == "closed") == 3


def test_a_worker_of_format_1_does_not_part_a_route_from_its_provider():
    account = Account("ab")
    account.fail("a", "no_credit")
    account.hear_from_format_1("a")
    account.order("a@a", "reset")
    assert account.page.routes["a@a"] == "closed"


def test_a_worker_of_format_1_loses_no_keys_closing_alert():
    account = Account("a")
    for key in "tuv":
        account.fail("a", "no_credit", key)
        account.wait(100)
    for key in "tuv":
        account.heal("a", key)
    account.hear_from_format_1("a")
    account.fail("a", "no_credit", "w")
    account.wait(100)
    assert account.unpaired == {"a@a~w"}


GUARDS = st.sampled_from("abc")
CAUSES = st.sampled_from(["no_credit", "bad_key", "overloaded", "model_not_found", "timeout"])
STEPS = st.one_of(
    st.tuples(st.just("fail"), GUARDS, CAUSES),
    st.tuples(st.just("heal"), GUARDS),
    st.tuples(st.just("order"), st.just(PROVIDER), st.sampled_from(["lock_out", "reset"])),
    st.tuples(st.just("wait"), st.sampled_from([1000, 200_000])),
)


@given(st.lists(STEPS, max_size=10))
def test_the_page_follows_the_routes_and_every_alert_is_closed_under_its_name(steps):
    account = Account("abc")
    for step, *args in steps:
        getattr(account, step)(*args)
        page = account.page
        if page.state == "open":
            assert any(each.endswith(f": {page.reason}") for each in page.routes.values())
        assert list(page.incidents) == sorted(set(page.incidents), key=page.incidents.index)
        assert all(a.began >= b.began for a, b in itertools.pairwise(page.incidents))
    account.order(PROVIDER, "reset")
    assert (account.page.state, account.unpaired) == ("closed", set())
    assert len({alert.id for alert in account.alerts}) == len(account.alerts)
