import pytest
from hypothesis import given
from hypothesis import strategies as st

from recloser.breakers.base.budget import Cost
from recloser.breakers.call.plan import AttemptRequest, AttemptResult
from recloser.cli.serve.spending import BatchSpending


def request(usd, **fields):
    fixed = {"rules": 2, "guard": "g", "route": "r", "call": "c", "issued": 0, "allowance": 1}
    return AttemptRequest(**fixed, reserved=Cost(usd=usd), priced_as="g@r", **fields)


def answered(usd):
    return AttemptResult(source="route", cost=Cost(usd=usd))


@given(st.lists(st.tuples(st.sampled_from(["begin", "begin", "end", "kill"]), st.floats(0, 1))))
def test_no_order_of_attempts_and_kills_passes_the_budget(events):
    books, running, billed = [0.0], [], 0.0
    spending = BatchSpending(1.5, 0, books.append)
    for event, number in events:
        if event == "begin" and (hold := spending.reserve(asked := request(number))):
            running.append((asked, hold))
        elif event == "end" and running:
            asked, hold = running.pop(0)
            spending.settle(asked, hold, answered(number * hold.usd))
            billed += number * hold.usd
        elif event == "kill":
            billed += sum(hold.usd for _, hold in running)
            spending, running = BatchSpending(1.5, books[-1], books.append), []
        assert books[-1] == pytest.approx(billed + sum(hold.usd for _, hold in running))
        assert books[-1] <= 1.5 + 1e-9


def test_the_run_stops_only_when_an_attempt_does_not_fit_by_itself():
    spending = BatchSpending(1, 0, float)
    hold = spending.reserve(request(0.6))
    assert (spending.reserve(request(0.6)), spending.shortfall, spending.has_room(1)) == (
        None,
        "",
        False,
    )
    spending.settle(request(0.6), hold, answered(0.5))
    assert spending.reserve(request(0.6)) is None
    assert "$0.6000" in spending.shortfall


def test_an_activity_with_no_bound_goes_alone_until_its_cost_is_known():
    spending, asked = BatchSpending(1, 0, float), request(0, is_unbounded=True)
    hold = spending.reserve(asked)
    assert spending.reserve(asked) is None
    spending.settle(asked, hold, answered(0.3))
    assert [spending.reserve(asked) is not None for _ in range(3)] == [True, True, False]


def test_an_unknown_price_stops_only_a_run_with_a_budget():
    assert BatchSpending(None, 0, float).reserve(request(None))
    spending = BatchSpending(1, 0, float)
    assert spending.reserve(request(None)) is None
    assert "price of r is unknown" in spending.shortfall
