"""The agents in examples/: as examples/README.md runs them, and with a provider that fails."""

import importlib
import io
import json
import os
import runpy
import sys
from unittest.mock import patch

import pytest

from recloser import Guard
from recloser.memory import open_store
from recloser.testing import answer, error
from tests.fleet import ROOT, reasons, unique

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def server(whole_server):
    return whole_server


@pytest.fixture
def example(monkeypatch, provider):
    """Imports an example by name, as the workflow sandbox will, with `openai` on loopback."""
    monkeypatch.syspath_prepend(EXAMPLES)
    for name, value in (provider.env("openai") | {"OPENAI_API_KEY": "none", "MODEL": ""}).items():
        monkeypatch.setenv(name, value)
    return importlib.import_module


async def test_the_tool_agent_tells_its_story(example, provider, capsys):
    await example("tool_agent").main(provider)
    assert capsys.readouterr().out.splitlines() == [
        "openai:gpt-5.4-mini calls FindOrder: Order 1042 left the warehouse as parcel P-1042.",
        "openai:gpt-5.4-mini failed: no_credit",
        "anthropic:claude-haiku-4-5 calls TrackParcel: Parcel P-1042 is out for delivery.",
        "openai:gpt-5.4-mini failed: breaker_open",
        "anthropic:claude-haiku-4-5 answers: Your order is out for delivery.",
    ]


async def test_the_second_provider_gets_the_first_ones_tool_call(fleet, provider, example):
    app = example("tool_agent")
    find = answer(tool_calls=[("FindOrder", {"number": 7})])
    provider.script("gpt-5.4-mini", find, error(400, "Invalid request"))
    provider.script("claude-haiku-4-5", "It is on its way.")
    await fleet.worker(app.agent, workflows=[app.OrderAgent], activities=[app.find_order])

    steps = await fleet.run(app.OrderAgent.run, "Where is order 7?")

    assert steps[-1] == "anthropic:claude-haiku-4-5 answers: It is on its way."
    (request,) = provider.requests("claude-haiku-4-5")
    _, (call,), (result,) = (message["content"] for message in request.body["messages"])
    assert (call["type"], call["name"], call["input"]) == ("tool_use", "FindOrder", {"number": 7})
    assert result["tool_use_id"] == call["id"]
    assert "parcel P-7" in str(result["content"])


async def test_the_pydantic_ai_agent_is_retried_charged_and_cut_off(fleet, provider, example):
    advisor = example("pydantic_ai_agent").advisor
    advice = {"text": "One of the two will be refunded.", "needs_a_person": False}
    provider.script(
        "gpt-5.4-mini",
        error(503),
        answer(tool_calls=[("recent_payments", {})], usage=(100, 10)),
        answer(tool_calls=[("final_result", advice)], usage=(200, 20)),
        error(429, "You exceeded your current quota.", code="insufficient_quota"),
    )
    await fleet.worker(advisor)

    served, failed, spared = await fleet.calls(advisor, 3)

    assert (served.route, served.value.model_dump()) == ("advise", advice)
    assert (served.spent.attempts, served.spent.tokens) == (2, 330)
    assert served.spent.usd > 0
    assert "Bookshop" in provider.requests()[2].body["messages"][-1]["content"]
    assert (reasons(failed), reasons(spared)) == (["no_credit"], ["breaker_open"])
    assert spared.value.needs_a_person
    assert len(provider.requests()) == 4


async def test_the_pydantic_ai_agent_says_that_its_key_is_missing(fleet, example, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    app = example("pydantic_ai_agent")
    spare = app.Advice(text="", needs_a_person=True)
    advisor = Guard(unique(), routes=[app.advise], fallback=lambda message: spare)
    await fleet.worker(advisor)
    assert reasons(await fleet.call(advisor, "Hello")) == ["missing_key"]


def test_the_support_agent_answers_on_the_simulated_provider(monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr("sys.argv", ["run_support_agent.py"])
    # The agent reads MODEL on import, and other tests want it with another.
    monkeypatch.setitem(sys.modules, "support_agent", None)
    del sys.modules["support_agent"]
    with patch.dict(os.environ, MODEL=""):
        runpy.run_path(str(EXAMPLES / "run_support_agent.py"), run_name="__main__")
    outcomes = list(map(json.loads, capsys.readouterr().out.splitlines()))
    intents = ["card_arrival", "pending_transfer", "transaction_charged_twice"]
    assert [each["intent"] for each in outcomes] == intents
    assert "250.00 to savings" in outcomes[1]["reply"]
    assert not any(each["degraded"] for each in outcomes)


@pytest.fixture
async def support(fleet, example, monkeypatch, tmp_path):
    """The support agent on its default, hosted model."""
    monkeypatch.setenv("RECLOSER_STORE", str(tmp_path / "tickets.sqlite"))
    open_store().remember([(None, "card_arrival: Has my card been posted?")])
    app = example("support_agent")
    await fleet.worker(app.recall, app.triage, app.look_up, app.reply, workflows=[app.SupportAgent])
    return lambda message: fleet.run(app.SupportAgent.run, message)


async def test_the_support_agent_rejects_an_invented_intent_and_pays_its_way(support, provider):
    provider.script("gpt-5.4-mini", '{"intent": "magic"}', '{"intent": "card_arrival"}', "It has.")
    outcome = await support("Was my card posted?")
    assert (outcome["intent"], outcome["reply"]) == ("card_arrival", "It has.")
    assert outcome["reasons"] == ["unknown_intent"]
    assert outcome["spent"]["usd"] > 0


async def test_the_budget_ends_a_support_agent_that_loops_on_its_tool(support, provider):
    look_up = answer(tool_calls=[("LookUp", {"part": "cards"})])
    provider.script("gpt-5.4-mini", '{"intent": "card_arrival"}', look_up)
    outcome = await support("Was my card posted?")
    assert outcome["degraded"] and "colleague" in outcome["reply"]
    assert (outcome["reasons"], outcome["spent"]["attempts"]) == (["over_budget"], 12)


async def test_the_chat_streams_each_answer_and_keeps_the_conversation(
    fleet, provider, example, monkeypatch, capsys
):
    monkeypatch.setenv("MODEL", "openai:chat")
    monkeypatch.setenv("TEMPORAL_ADDRESS", fleet.server.address)
    monkeypatch.setenv("TASK_QUEUE", fleet.queue)
    monkeypatch.setattr("sys.stdin", io.StringIO("Hello\nAgain\n"))
    provider.script("chat", lambda request: f"{len(request.body['messages'])} messages")
    chat = example("chat")
    await fleet.worker(chat.assistant, workflows=[chat.Chat])
    await chat.main()
    assert capsys.readouterr().out.splitlines() == ["2 messages", "4 messages"]
