"""A call, end to end: models, retries, fallbacks, skips and the cache."""

import asyncio
from typing import Literal

import pytest
from pydantic import BaseModel
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import ApplicationError, CancelledError

from recloser import BreakerPolicy, Budget, Cache, Guard, Model, Unrecovered
from recloser.breakers.call.receipts import verify
from recloser.breakers.call.recovery import MOST_HAND_BACKS
from recloser.testing import answer, error, silence
from tests.fleet import reasons, unique, until

GOOD = '{"label": "billing", "confidence": 0.9}'
A, B = Model("fake:a", price=(1, 2), max_tokens=100), Model("fake:b", price=(3, 4), max_tokens=100)


class Triage(BaseModel):
    label: Literal["billing", "technical", "other"]
    confidence: float


def by_keywords(text):
    return Triage(label="other", confidence=0)


def triage(routes=(A,), **options):
    return Guard(unique(), routes=routes, output=Triage, **{"fallback": by_keywords, **options})


async def test_a_healthy_call_is_typed_priced_and_leaves_no_receipt(fleet, provider):
    provider.script("a", answer(GOOD, usage=(100, 10), model="a-2026"))
    guard = triage()
    await fleet.worker(guard)
    result = await fleet.call(guard, "I was charged twice")
    assert result.value == Triage(label="billing", confidence=0.9)
    assert (result.source, result.route, result.model) == ("route", "fake:a", "a-2026")
    assert (result.degraded, result.verdict, result.receipts) == (False, "NO_DEGRADATION", [])
    assert (result.spent.attempts, result.spent.tokens) == (1, 110)
    assert result.spent.usd == pytest.approx(120e-6)


async def test_billed_no_ops_count_and_the_next_route_answers_degraded(fleet, provider):
    provider.script("a", answer("", usage=(100, 0)))
    provider.script("b", answer(GOOD, usage=(100, 10)))
    guard = triage([A, B])
    await fleet.worker(guard)
    result = await fleet.call(guard, "text")
    assert (result.route, result.degraded, result.verdict) == (
        "fake:b",
        True,
        "RECOVERABLE_ATTEMPT",
    )
    assert reasons(result) == ["null_output", "null_output"]
    assert result.spent.usd == pytest.approx(200e-6 + 340e-6)
    assert verify(result.receipts)


async def test_invalid_output_gets_one_repair_that_says_what_was_wrong(fleet, provider):
    provider.script("a", '{"label": "refund", "confidence": 1}')
    guard = triage(budget=Budget(attempts=5))
    await fleet.worker(guard)
    result = await fleet.call(guard, "text")
    first, second = provider.requests()
    assert "label" not in first.text
    assert "label" in second.text
    assert (result.source, result.verdict) == ("fallback", "IRREVERSIBLE_ABANDON")


async def test_a_refusal_tries_no_other_route(fleet, provider):
    provider.script("a", error(400, "blocked", code="content_filter"))
    guard = triage([A, B])
    await fleet.worker(guard)
    result = await fleet.call(guard, "text")
    assert (result.source, reasons(result)) == ("fallback", ["content_filter"])
    assert not provider.requests("b")


async def test_with_no_fallback_the_call_raises_unrecovered_with_its_receipts(fleet, provider):
    provider.script("a", error(503))
    guard = triage(fallback=None, budget=Budget(attempts=2))
    await fleet.worker(guard)
    with pytest.raises(Unrecovered, match=guard.name) as raised:
        await fleet.call(guard, "text")
    last = raised.value.receipts[-1]
    assert (last.verdict, last.exceeded) == ("RECOVERY_CRITERION_EXCEEDED", "attempts")
    assert len(provider.requests()) == 2


async def test_a_route_that_the_dollars_do_not_cover_is_not_asked(fleet, provider):
    provider.script("a", GOOD)
    guard = triage([Model("fake:dear", price=(1, 1000)), A], budget=Budget(usd=0.01))
    await fleet.worker(guard)
    result = await fleet.call(guard, "text")
    assert (result.route, result.receipts[0].exceeded) == ("fake:a", "usd")
    assert not provider.requests("dear")


@pytest.mark.parametrize(
    "reply", [answer(GOOD, usage=None), silence()], ids=["no usage", "silence"]
)
async def test_an_unknown_cost_stands_at_its_reservation(fleet, provider, reply):
    provider.script("a", reply)
    route = Model("fake:a", price=(0, 50), max_tokens=100, timeout=0.5)
    guard = triage([route], budget=Budget(attempts=1))
    await fleet.worker(guard)
    spent = (await fleet.call(guard, "text")).spent
    assert (spent.usd, spent.estimated) == (pytest.approx(0.005), True)


async def test_an_unknown_price_is_not_zero(fleet, provider):
    provider.script("unpriced", GOOD)
    guard = triage([Model("fake:unpriced")])
    await fleet.worker(guard)
    assert (await fleet.call(guard, "text")).spent.usd is None


async def test_a_missing_key_names_its_variable_and_opens_no_breaker(fleet, provider, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    provider.script("b", GOOD)
    guard = triage([Model("openai:gpt-5-mini"), B])
    await fleet.worker(guard)
    for result in await fleet.calls(guard, 4):
        [receipt] = result.receipts
        assert (receipt.failure_class, result.route) == ("persistent", "fake:b")
        assert "OPENAI_API_KEY" in receipt.message
    await fleet.status(f"{guard.name}@openai:*", lambda s: s.totals.errors == 4, state="closed")


async def test_a_refused_schema_is_left_out_of_the_next_request(fleet, provider):
    def picky(request):
        refusal = error(400, "response_format is not supported")
        return refusal if "response_format" in request.body else GOOD

    provider.script("a", picky)
    guard = triage()
    await fleet.worker(guard)
    first, second = await fleet.calls(guard, 2)
    assert (first.source, reasons(first), reasons(second)) == ("route", ["schema_refused"], [])


async def test_a_skip_makes_no_request_and_is_not_degraded(fleet, provider):
    guard = triage(skip=lambda text: not text.strip() and "empty_text")
    await fleet.worker(guard)
    result = await fleet.call(guard, " ")
    assert (result.source, result.degraded, reasons(result)) == ("skip", False, ["empty_text"])
    assert (result.spent.attempts, provider.requests()) == (0, [])


async def test_the_cache_is_kept_apart_by_argument_and_key_and_is_bounded(fleet, provider):
    provider.script("a", GOOD)
    guard = triage(cache=Cache(60, size=2))
    await fleet.worker(guard)
    calls = [("x", None), ("x", None), ("x", "tenant"), ("y", None), ("x", None)]
    results = [await fleet.call(guard, text, key=key) for text, key in calls]
    assert [result.source for result in results] == ["route", "cache", "route", "route", "route"]
    assert (results[1].degraded, results[1].spent.usd) == (False, 0)


async def test_a_stale_answer_comes_before_the_fallback_even_while_open(fleet, provider):
    provider.script("a", GOOD, error(402, "Insufficient Balance"))
    guard = triage(cache=Cache(0, stale=60), skip=lambda text: not text)
    await fleet.worker(guard)
    await fleet.call(guard, "x")
    for expected in ("no_credit", "breaker_open"):
        result = await fleet.call(guard, "x")
        assert (result.source, result.degraded, reasons(result)) == ("cache", True, [expected])
        assert result.value.label == "billing"
    assert (await fleet.call(guard, "y")).source == "fallback"
    skipped = await fleet.call(guard, "")
    assert (skipped.source, reasons(skipped)) == ("skip", ["skipped"])


async def test_a_single_argument_gets_its_type_back(fleet, provider):
    class Ticket(BaseModel):
        body: str

    async def fallback(ticket: Ticket):
        return ticket.body.upper()

    provider.script("a", "same")
    guard = Guard(
        unique(),
        routes=[A],
        noop=lambda value, ticket: value == ticket.body and "echo",
        fallback=fallback,
        budget=Budget(attempts=1),
    )
    await fleet.worker(guard)
    result = await fleet.call(guard, Ticket(body="same"))
    assert (result.value, reasons(result)) == ("SAME", ["echo"])


async def test_cut_off_text_is_served_only_where_allowed_and_says_so(fleet, provider):
    provider.script("a", answer("Half a sen", finish="length"))
    strict = Guard(unique(), routes=[A], fallback=lambda text: "")
    lenient = Guard(unique(), routes=[A], allow_cut_off=True)
    await fleet.worker(strict, lenient)
    assert (await fleet.call(strict, "x")).source == "fallback"
    result = await fleet.call(lenient, "x")
    assert (result.value, result.degraded, reasons(result)) == ("Half a sen", True, ["cut_off"])


async def test_a_lone_route_waits_out_throttling(fleet, provider):
    provider.script("a", error(429, headers={"retry-after": "1"}), GOOD)
    guard = triage(breaker=BreakerPolicy(failures=1, cooldown=2))
    await fleet.worker(guard)
    result = await fleet.call(guard, "x")
    assert (result.source, set(reasons(result)) - {"paused"}) == ("route", {"throttled"})
    first, second = provider.requests()
    assert second.at - first.at >= 2


@pytest.mark.parametrize(
    ("options", "args", "words"),
    [
        ({"fallback": lambda text: 1 / 0}, ["x"], "fallback raised ZeroDivisionError"),
        ({"skip": lambda text: 1 / 0}, ["x"], "skip rule raised ZeroDivisionError"),
        ({"input": int}, ["x"], "does not fit its input type"),
        ({}, ["x", "y"], "a model takes one argument"),
    ],
)
async def test_a_mistake_in_the_program_fails_the_workflow(fleet, provider, options, args, words):
    provider.script("a", error(400, "bad"))
    guard = triage(**options)
    await fleet.worker(guard)
    with pytest.raises(WorkflowFailureError) as raised:
        await fleet.call(guard, *args)
    assert words in str(raised.value.cause)
    assert guard.name in str(raised.value.cause)


@pytest.fixture
def few_hand_backs(monkeypatch):
    """No other worker will come, so the search for one may be short."""
    monkeypatch.setitem(MOST_HAND_BACKS, "unknown_route", 2)


async def test_a_guard_that_the_worker_does_not_know_fails_the_workflow(
    fleet, provider, few_hand_backs
):
    await fleet.worker(triage())
    with pytest.raises(WorkflowFailureError) as raised:
        await fleet.call(triage(), "x")
    assert "unknown to this worker" in str(raised.value.cause)


newcomer = Guard("newcomer", routes=[Model("fake:a")])


@workflow.defn(sandboxed=False)
class Patient:
    def __init__(self):
        self.is_deployed, self.errors = False, 0

    @workflow.run
    async def run(self) -> str:
        try:
            await newcomer.run("x")
        except ApplicationError:
            self.errors += 1
        await workflow.wait_condition(lambda: self.is_deployed)
        return (await newcomer.run("x")).value

    @workflow.signal
    def deployed(self):
        self.is_deployed = True

    @workflow.query
    def has_failed(self) -> bool:
        return self.errors > 0


async def test_a_run_can_use_a_guard_that_an_earlier_worker_did_not_know(
    fleet, provider, few_hand_backs
):
    provider.script("a", "known")
    old = await fleet.worker(workflows=[Patient], max_cached_workflows=0)
    handle = await fleet.start(Patient.run)
    await until(lambda: handle.query(Patient.has_failed))
    await fleet.stop(old)
    await fleet.worker(newcomer, workflows=[Patient])
    await handle.signal(Patient.deployed)
    assert await handle.result() == "known"


async def test_a_stale_answer_too_large_for_a_failure_leaves_the_receipt_true(fleet):
    answers = ["x" * 1_700_000]

    @activity.defn
    async def large(text: str) -> str:
        return answers.pop() if answers else ""

    guard = Guard(unique(), routes=[large], cache=Cache(0, stale=60), fallback=lambda _: "small")
    await fleet.worker(guard)
    assert (await fleet.call(guard, "x")).source == "route"
    result = await fleet.call(guard, "x")
    assert (result.value, reasons(result)) == ("small", ["null_output"])


async def test_cancelling_ends_the_attempt_and_runs_no_fallback(fleet, provider):
    provider.script("a", silence())
    fell_back = []
    guard = triage(fallback=fell_back.append)
    await fleet.worker(guard)
    call = asyncio.create_task(fleet.call(guard, "x", id=guard.name))
    await until(provider.requests)
    await fleet.client.get_workflow_handle(guard.name).cancel()
    with pytest.raises(WorkflowFailureError) as raised:
        await call
    assert isinstance(raised.value.cause, CancelledError)
    await until(lambda: provider.connections == 0)
    assert (fell_back, len(provider.requests())) == ([], 1)
    await fleet.status(f"{guard.name}@*", state="closed", streak=0)


async def test_a_no_ops_reason_that_is_spelled_like_a_built_in_one_is_only_a_no_op(fleet, provider):
    provider.script("a", answer("text", usage=(98, 1)))
    options = {"budget": Budget(attempts=2), "breaker": BreakerPolicy(failures=5)}
    guard = Guard(unique(), routes=[A], noop=lambda _, code: code, fallback=str, **options)
    await fleet.worker(guard)
    codes = ["missing_key", "deadline", "refusal", "over_budget"]
    results = await asyncio.gather(*(fleet.call(guard, code) for code in codes))
    assert list(map(reasons, results)) == [[code] * 2 for code in codes]
    assert [result.spent.usd for result in results] == pytest.approx([0.0002] * 4)
    await fleet.status(f"{guard.name}@fake:a", streak=4)


async def test_a_skip_does_not_wait_out_a_pause(fleet, provider):
    provider.script("a", error(429, headers={"retry-after": "100"}))
    guard = Guard(
        unique(),
        routes=[A],
        skip=lambda text: not text,
        fallback=str,
        breaker=BreakerPolicy(failures=1),
    )
    await fleet.worker(guard)
    waiting = asyncio.create_task(fleet.call(guard, "text", id=guard.name))
    await fleet.status(f"{guard.name}@fake:a", state="open")
    assert (await asyncio.wait_for(fleet.call(guard, ""), 90)).source == "skip"
    waiting.cancel()
    await fleet.client.get_workflow_handle(guard.name).terminate()
