"""Tool loops on reasoning models, against providers that keep their own rules."""

import json
from itertools import product

import pytest

from recloser import Model, Reply
from recloser.activities.models import Contract
from recloser.testing import answer, error, events
from tests import strict_providers
from tests.strict_providers import ROUTES, THINKING, Status, look_up, route

AGENT = Contract(instructions="Help.", output=Status, tools=[look_up], allow_cut_off=False)
QUESTION = {"role": "user", "content": "How many have shipped?"}


@pytest.fixture
def loop(provider, models):
    async def loop(routes, **options):
        strict_providers.script(provider)
        messages = [QUESTION]
        for model in routes:
            asked = {"max_tokens": model.max_tokens} | options
            result = await models.ask(model, AGENT, json.loads(json.dumps(messages)), **asked)
            assert result.fault is None, (model.name, result.fault.message)
            reply = Reply.model_validate(result.value.to_wire())
            assert bool(reply.tool_calls) == (reply.output is None)
            messages += [reply.message, *(call.result("Shipped") for call in reply.tool_calls)]
        return result.value.output

    return loop


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("first", ROUTES)
async def test_a_loop_ends_whichever_provider_takes_each_turn(loop, first, stream):
    # Streaming changes only how a reply is read, so each provider need see each one's just once.
    for later in product(ROUTES, [first] if stream else ROUTES):
        routes = [route(name, stream=stream) for name in (first, *later)]
        assert await loop(routes) == Status(shipped=2)


@pytest.mark.parametrize("name", ["anthropic", "gemini", "deepseek", "openai"])
async def test_these_providers_reject_a_turn_that_has_lost_its_reasoning(provider, models, name):
    strict_providers.script(provider)
    reply = (await models.ask(route(name), AGENT, [QUESTION], max_tokens=9000)).value
    said = [QUESTION, reply.but(provider_state=None).message, reply.tool_calls[0].result("Yes")]
    result = await models.ask(route(name), AGENT, said, max_tokens=9000)
    assert result.fault.reason == "bad_request"


@pytest.mark.parametrize("name", ROUTES)
async def test_a_repair_within_a_loop_is_accepted_and_seen(loop, provider, name):
    assert await loop([route(name)] * 3, repair="Too rude") == Status(shipped=2)
    body = provider.requests()[-1].body
    last = (body.get("messages") or body["input"])[-1]
    assert "Shipped\\n\\nYour last answer could not be used: Too rude" in json.dumps(last)


@pytest.mark.parametrize(
    ("max_tokens", "thinking"), [(6096, 2000), (2000, 1500), (1300, 1024), (1024, None), (64, None)]
)
async def test_a_budget_for_thinking_follows_a_lowered_limit(loop, provider, max_tokens, thinking):
    assert await loop([route("anthropic")] * 3, max_tokens=max_tokens) == Status(shipped=2)
    assert provider.requests()[-1].body["thinking"].get("budget_tokens") == thinking
    assert THINKING["thinking"]["budget_tokens"] == 2000


def test_an_unset_limit_leaves_room_beside_a_budget_for_thinking():
    params = {"thinking": {"type": "enabled", "budget_tokens": 10_000}}
    assert Model("anthropic:m", params=params).max_tokens == 14_096


@pytest.mark.parametrize("name", ROUTES)
async def test_a_forced_call_is_accepted_while_reasoning(loop, name):
    assert await loop([route(name)] * 2, tool_choice="required") is None


@pytest.mark.parametrize("name", ["mistral", "gemini", "openai", "deepseek"])
async def test_messages_from_another_sdk_lose_what_the_provider_rejects(provider, models, name):
    strict_providers.script(provider)
    call = {"id": "c", "index": 0, "function": {"name": "look_up", "arguments": "{}"}}
    foreign = {"role": "assistant", "content": None, "tool_calls": [call], "reasoning_content": "H"}
    said = [QUESTION, foreign, {"role": "tool", "tool_call_id": "c", "content": "Yes"}, QUESTION]
    said[0] = QUESTION | {"name": "ida"} if name == "mistral" else QUESTION
    assert (await models.ask(route(name), AGENT, said, max_tokens=99)).fault is None


async def first_turn(ask, name, **options):
    turn = answer(tool_calls=[("look_up", {"order": 1})], reasoning="Hm")
    reply = (await ask(turn, name, argument=[QUESTION], tools=[look_up], **options)).value
    return [QUESTION, reply.message, reply.tool_calls[0].result("Shipped")]


async def test_thinking_that_is_bound_to_its_prompt_is_dropped_once_that_changes(ask):
    name = "anthropic:claude-opus-5-5"
    said = await first_turn(ask, name)
    await ask("Hi", name, argument=said, tools=[look_up])
    assert "sealed by" in json.dumps(ask.sent.body)
    await ask("Hi", name, argument=said, tools=[look_up], instructions="Be brief.")
    assert "sealed by" not in json.dumps(ask.sent.body)


@pytest.mark.parametrize(
    ("name", "refusal"),
    [
        (
            "anthropic:m",
            error(400, "messages.1.content.0: Invalid `signature` in `thinking` block"),
        ),
        ("openai:gpt-6-sol", error(400, "Not verified", code="invalid_encrypted_content")),
    ],
)
async def test_reasoning_that_its_provider_cannot_open_is_left_out_of_the_retry(ask, name, refusal):
    options = {"argument": await first_turn(ask, name), "tools": [look_up]}
    assert (await ask(refusal, name, **options)).fault.reason == "schema_refused"
    await ask("Hi", name, plain=True, **options)
    assert "sealed by" not in json.dumps(ask.sent.body)


async def test_a_gateways_streamed_reasoning_goes_back_as_whole_blocks(ask):
    pieces = [{"text": "One "}, {"text": "two"}, {"text": "", "signature": "s"}, {"text": "Next"}]
    deltas = [{"reasoning_details": [{"type": "reasoning.text", **piece}]} for piece in pieces]
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    last = {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}
    reply = (await ask(events(*chunks, last, "[DONE]"), stream=True)).value
    await ask("Hi", argument=[QUESTION, reply.message, QUESTION])
    assert ask.sent.body["messages"][1]["reasoning_details"] == [
        {"type": "reasoning.text", "text": "One two", "signature": "s"},
        {"type": "reasoning.text", "text": "Next"},
    ]


@pytest.mark.parametrize(
    ("tool", "pieces", "arguments"),
    [
        ("now", ["null"], {}),
        ("find", ["null"], None),
        ("find", ['{"n"', ": 1}", '{"n":1}'], {"n": 1}),
        ("now", ["{}", "{}"], {}),
        ("find", ['{"n"', ": 1}", '{"n": 2}'], None),
        ("find", ['{"n"', ": 1}", '{"n": true}'], None),
        ("find", ['{"n"', '{"n": 1}'], None),
    ],
)
async def test_arguments_are_read_as_servers_send_them_unless_ambiguous(
    ask, tool, pieces, arguments
):
    tools = [{"name": "now"}, {"name": "find", "parameters": {"properties": {"n": {}}}}]
    calls = [{"index": 0, "id": "c", "function": {"name": tool, "arguments": p}} for p in pieces]
    chunks = [{"choices": [{"delta": {"tool_calls": [call]}}]} for call in calls]
    end = {"choices": [{"finish_reason": "tool_calls"}]}
    result = await ask(events(*chunks, end, "[DONE]"), tools=tools, stream=True)
    if arguments is None:
        assert result.fault.reason == "bad_tool_call"
    else:
        assert [call.arguments for call in result.value.tool_calls] == [arguments]


async def test_a_final_answer_that_does_not_fit_is_a_no_op(ask):
    result = await ask("They have.", contract=AGENT)
    assert result.fault.reason == "schema_invalid"


@pytest.mark.parametrize(
    ("name", "parameter"),
    [("openai:m", "response_format"), ("anthropic:m", "output_config"), ("fake:m", None)],
)
async def test_a_schema_goes_beside_tools_only_where_they_can_still_be_called(ask, name, parameter):
    await ask("{}", name, contract=AGENT)
    assert ask.sent.body.keys() & {"response_format", "output_config"} == {parameter} - {None}
