"""A workflow's budgets among covered calls that run at once."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recloser import Budget, Cover, RecloserPlugin
from recloser.breakers.base.budget import Cost, Ledger, Reservation, Spent
from recloser.breakers.call.recovery import exceeded
from recloser.breakers.call.shares import Account, Claim, Shares


def account(**limits):
    return Account(Ledger(budget=Budget(**limits), began=0))


@given(st.lists(st.tuples(st.integers(1, 60), st.booleans()), max_size=12), st.randoms())
def test_calls_never_pass_any_budget_and_none_waits_for_ever(needs, chance):
    shares, outer, inner = Shares(), account(tokens=100, attempts=6), account(tokens=70)
    running = {}
    for tokens, is_inside in needs:
        accounts = [inner, outer] if is_inside else [outer]
        running[shares.begin("search", accounts).call] = Spent(tokens=tokens, attempts=1), accounts
    for call, (need, _) in running.items():
        if not shares.of(call).allows(need):
            shares.claim(Claim(call=call, spent=Spent(), total=need))
    while running:
        allowed = [call for call, (need, _) in running.items() if shares.of(call).allows(need)]
        for each in (inner, outer):
            going = sum(running[call][0].tokens for call in allowed if each in running[call][1])
            assert going + each.whole.spent.tokens <= each.ledger.budget.tokens
        refused = [
            call
            for call, (need, _) in running.items()
            if exceeded(shares.of(call).ledgers, Reservation(tokens=need.tokens), now=0)
        ]
        call = chance.choice(allowed + refused)
        need, _ = running.pop(call)
        shares.end(call, need if call in allowed else Spent(), None)
    assert outer.whole.spent.attempts <= 6
    assert not outer.whole.holds


def test_a_guard_cannot_reserve_what_a_covered_call_holds():
    shares, task = Shares(), account(usd=1, attempts=4)
    call = shares.begin("ask", [task]).call
    assert (task.whole.held.usd, task.whole.held.attempts) == (0.5, 2)
    assert task.whole.exceeded_by(Reservation(usd=0.6), now=0, with_holds=True) == "usd"
    shares.end(call, Spent(usd=0.1, attempts=1), None)
    assert task.whole.exceeded_by(Reservation(usd=0.9), now=0, with_holds=True) is None
    assert task.whole.exceeded_by(Reservation(usd=0.95), now=0) == "usd"


def test_a_covered_call_waits_for_what_a_guard_has_reserved():
    shares, task, reserved = Shares(), account(usd=1), Reservation(usd=0.8)
    task.ledger = task.ledger.reserve(reserved)
    call, need = shares.begin("ask", [task]).call, Spent(usd=0.3, attempts=1)
    shares.claim(Claim(call=call, spent=Spent(), total=need))
    assert not shares.of(call).allows(need)
    task.ledger = task.ledger.settle(reserved, Cost(usd=0.1))
    shares.grant()
    assert shares.of(call).allows(need)


def test_calls_of_unknown_cost_go_one_at_a_time_only_under_one_priced_budget():
    shares, priced, unpriced = Shares(), account(usd=1), account(attempts=9)
    under = [[priced], [priced, unpriced], [unpriced], [account(usd=1)]]
    assert [shares.begin("search", each).leads for each in under] == [True, False, True, True]


def test_a_call_that_waits_for_room_lets_another_find_out_the_cost():
    shares, accounts, unknown = Shares(), [account(usd=1, attempts=2)], Reservation(unknown="r")
    first, second = (shares.begin("search", accounts).call for _ in range(2))
    failed_once = Spent(attempts=1)
    shares.claim(Claim(call=first, spent=failed_once, total=Spent(attempts=2)))
    assert not shares.of(first).pays_for(failed_once, unknown)
    assert shares.of(second).pays_for(Spent(), unknown)

    third = shares.begin("search", accounts).call
    shares.end(second, Spent(), None)
    assert shares.of(third).leads
    assert not shares.of(first).pays_for(failed_once, unknown)  # still one at a time
    shares.end(third, Spent(), None)
    assert shares.of(first).pays_for(failed_once, unknown)


def test_a_call_that_was_cut_short_counts_at_its_worst():
    shares, accounts = Shares(), [account(usd=1)]
    first = shares.begin("ask", accounts).call
    assert shares.unreported(first, Spent(), None, is_model=True).usd == 0.5
    shares.end(first, Spent(usd=0.01, attempts=1), Cost(usd=0.04))
    second = shares.begin("ask", accounts).call
    assert shares.unreported(second, Spent(), None, is_model=True).usd == 0.04


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Cover.agents(fallbacks="gpt-5.4-mini"), "lists of models' names"),
        (lambda: Cover.agents(prices={"small": 1}), "the price of small"),
        (lambda: Cover.agents(budget=3), "budget takes a Budget"),
        (lambda: Cover.activities(print), "the name of an activity"),
        (lambda: Cover.activities("*", noop="empty"), "noop must be a function"),
        (lambda: RecloserPlugin(covers="search_*"), "takes Covers"),
        (lambda: RecloserPlugin(covers=[Cover.agents(), Cover.agents()]), "one Cover.agents"),
        (lambda: RecloserPlugin(per_workflow=1), "takes a Budget"),
    ],
)
def test_a_mistaken_cover_is_refused_with_its_cause(make, words):
    with pytest.raises(ValueError, match=words):
        make()
