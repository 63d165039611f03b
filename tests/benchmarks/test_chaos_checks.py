"""The chaos run's checks pass a sound record, and fail one with the fault that each looks for."""

from collections import Counter

import pytest

from benchmarks.chaos import app, features, limits
from benchmarks.chaos.app import Bill, Order
from benchmarks.chaos.record import Attempt, Record, Served
from recloser import Budget
from recloser.breakers.call.pieces import Piece


def record_of(kind, *requests, **bill):
    record = Record(requests=[*requests], refusals=Counter([app.CAP, app.PACE]))
    record.orders["task-1"] = Order(kind=kind, budget=Budget(), tenant="acme")
    record.end("task-1", Bill(began=0, **bill))
    return record


def served(model, step=1, at=0.0, text="One two.", is_whole=True):
    return Served(at, "worker-1", model, f"task-1 {step}", 0.001, 0.0, text, is_whole)


@pytest.mark.parametrize(
    ("steps", "fails"), [([1, 1, 2], False), ([1, 1, 1], True), ([1, 1, 2, 2], True)]
)
def test_a_covered_call_and_its_workflow_are_held_to_their_attempts(steps, fails):
    record = record_of("covered", *(served(app.COVERED, step) for step in steps))
    assert bool(features.covers_held(record).problems) is fails


@pytest.mark.parametrize(
    ("starts", "arrivals", "fails"),
    [
        ([0, 1, 2, 2.5, 3.1], [0, 1, 2, 2.5, 3.1], False),
        ([0, 1, 2, 2.5, 2.9], [0, 1, 2, 2.5, 2.9], True),
        ([0, 1, 2, 2.5, 3.1], [3.2] * 5, False),  # a slow machine held the first ones up
    ],
)
def test_a_pace_is_held_to_when_its_requests_can_have_left(starts, arrivals, fails):
    record = record_of("paced", *(served(app.PACED, at=at) for at in arrivals))
    record.attempts = [Attempt(at, app.PACED, "task-1") for at in starts]
    assert bool(limits.pace_held(record).problems) is fails


@pytest.mark.parametrize(
    ("request_", "fails"),
    [(served("a"), False), (served("a", step=2), True), (served("a", is_whole=False), True)],
)
def test_an_answer_must_be_a_whole_reply_to_its_own_call(request_, fails):
    record = record_of("sorting", request_, answers={"task-1 1": "One two."})
    assert bool(features.answers_are_real(record).problems) is fails


@pytest.mark.parametrize(
    ("first", "last", "fails"),
    [
        ("One", Piece(text=" two.", final=True), False),
        ("One", Piece(text=" two."), True),
        ("One", Piece(text=" two", final=True), True),
        ("Other", Piece(text="One two.", start_over=True, final=True), True),
    ],
)
def test_a_reader_must_see_only_replies_and_end_with_the_answer(first, last, fails):
    record = record_of("streamed", served("teller"), answers={"task-1 1": "One two."})
    record.pieces["task-1"] = [Piece(text=first), last]
    assert bool(features.streams_held(record).problems) is fails


@pytest.mark.parametrize(
    ("tenants", "recalls", "fails"),
    [
        (["acme"], 1, False),
        (["acme"], 0, True),
        ([], None, True),
        (["acme", "acme"], 1, True),
        (["acme", "bolt"], 1, True),
    ],
)
def test_a_stored_fact_must_be_there_once_and_be_recalled(tenants, recalls, fails):
    fact = "My parcel from acme is task1."
    recalled = None if recalls is None else [fact] * recalls
    record = record_of("remembering", is_stored=True, recalled=recalled)
    rows = Counter((tenant, fact) for tenant in tenants)
    assert bool(features.memories_held(record, rows).problems) is fails
