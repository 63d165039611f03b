"""The scripted provider, as the official SDKs see it."""

import subprocess
import sys
import time

import anthropic
import httpx2
import openai
import pytest

from recloser.testing.behaviours import answer, broken, error, raw, reset, silence
from recloser.testing.provider import Provider

HELLO = [{"role": "user", "content": "hello"}]
TURN = answer("On it now.", tool_calls=[("look_up", {"order": 7, "why": "a b"})], usage=(11, 5))


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def gpt(provider):
    with openai.OpenAI(base_url=provider.url, api_key="k", max_retries=0) as client:
        yield client


@pytest.fixture
def claude(provider):
    with anthropic.Anthropic(base_url=provider.url, api_key="k", max_retries=0) as client:
        yield client


def say(client, model="m", **options):
    reply = client.chat.completions.create(model=model, messages=HELLO, **options)
    return reply.choices[0].message.content


def test_replies_come_in_order_and_the_last_repeats(provider, gpt):
    provider.script("m", "one", "two")
    assert [say(gpt) for _ in range(3)] == ["one", "two", "two"]
    provider.script("m", "three")
    assert say(gpt) == "three"
    assert provider.connections == 1


def test_requests_are_recorded_by_model(provider, gpt):
    provider.script("a", lambda request: request.text.upper())
    provider.script("b", lambda request: answer("b"))
    began = time.time()
    assert [say(gpt, "a", temperature=0), say(gpt, "b")] == ["HELLO", "b"]
    assert [request.model for request in provider.requests()] == ["a", "b"]
    (request,) = provider.requests("a")
    assert (request.body["temperature"], request.headers["authorization"]) == (0, "Bearer k")
    assert began <= request.at <= time.time()


@pytest.mark.parametrize("stream", [False, True])
def test_the_openai_sdk_reads_a_turn(provider, gpt, stream):
    provider.script("m", TURN)
    if stream:
        options = {"stream_options": {"include_usage": True}}
        with gpt.chat.completions.stream(model="m", messages=HELLO, **options) as events:
            reply = events.get_final_completion()
    else:
        reply = gpt.chat.completions.create(model="m", messages=HELLO)
    (choice,) = reply.choices
    assert (choice.message.content, choice.finish_reason) == ("On it now.", "tool_calls")
    assert choice.message.tool_calls[0].function.arguments == '{"order": 7, "why": "a b"}'
    assert reply.usage.total_tokens == 16


@pytest.mark.parametrize("stream", [False, True])
def test_the_anthropic_sdk_reads_a_turn(provider, claude, stream):
    provider.script("m", TURN)
    if stream:
        with claude.messages.stream(model="m", messages=HELLO, max_tokens=9) as events:
            reply = events.get_final_message()
    else:
        reply = claude.messages.create(model="m", messages=HELLO, max_tokens=9)
    text, call = reply.content
    assert (text.text, call.input) == ("On it now.", {"order": 7, "why": "a b"})
    assert (reply.stop_reason, reply.usage.output_tokens) == ("tool_use", 5)


def test_an_empty_answer_is_billed(provider, gpt):
    provider.script("m", answer(""))
    reply = gpt.chat.completions.create(model="m", messages=HELLO)
    assert reply.choices[0].message.content == ""
    assert reply.usage.prompt_tokens > 0


def test_errors_come_in_each_protocols_envelope(provider, gpt, claude):
    provider.script("m", error(429, "Slow down", code="slow", headers={"Retry-After": "3"}))
    with pytest.raises(openai.RateLimitError) as caught:
        say(gpt)
    assert (caught.value.code, caught.value.response.headers["retry-after"]) == ("slow", "3")
    with pytest.raises(anthropic.RateLimitError, match="Slow down") as caught:
        claude.messages.create(model="m", messages=HELLO, max_tokens=9)
    assert caught.value.body["type"] == "error"


def test_a_model_with_no_script_is_not_found(gpt):
    with pytest.raises(openai.NotFoundError, match="no script"):
        say(gpt)


def test_silence_and_reset_give_no_reply(provider, gpt):
    provider.script("m", silence(), reset())
    with pytest.raises(openai.APITimeoutError):
        say(gpt, timeout=0.1)
    with pytest.raises(openai.APIConnectionError) as caught:
        say(gpt)
    assert isinstance(caught.value.__cause__, httpx2.ReadError)


def test_a_broken_stream_may_end_in_an_error(provider, gpt):
    provider.script("m", broken("so far", then=error(529, "Overloaded")))
    words = []
    with pytest.raises(openai.APIError, match="Overloaded"):
        for chunk in gpt.chat.completions.create(model="m", messages=HELLO, stream=True):
            words.append(chunk.choices[0].delta.content)
    assert "".join(words) == "so far"


def test_a_raw_reply_is_sent_as_given(provider):
    provider.script("m", raw(418, [b"\xff", 0.01, b"tea"], {"X-Pot": "1"}))
    reply = httpx2.post(f"{provider.url}/v1/chat/completions", json={"model": "m"})
    assert (reply.status_code, reply.content, reply.headers["x-pot"]) == (418, b"\xfftea", "1")


def test_another_process_finds_it_by_its_environment(provider):
    provider.script("m", "across")
    code = (
        "import os, urllib.request as r; url = os.environ['MY_FAKE_BASE_URL'];"
        """print(r.urlopen(url + '/chat/completions', b'{"model": "m"}').read())"""
    )
    assert b"across" in subprocess.check_output(
        [sys.executable, "-c", code], env=provider.env("my-fake")
    )


def test_what_a_script_raises_fails_the_test_that_wrote_it():
    with pytest.raises(KeyError, match="tools"), Provider() as provider:
        provider.script("m", lambda request: request.body["tools"])
        reply = httpx2.post(f"{provider.url}/chat/completions", json={"model": "m"})
    assert reply.status_code == 500


def test_a_bad_script_is_rejected_at_once(provider):
    with pytest.raises(ValueError, match="at least one reply"):
        provider.script("m")
    with pytest.raises(TypeError, match="text, a behaviour or a function"):
        provider.script("m", {"label": "billing"})


def test_stopping_drops_connections_and_frees_the_port():
    with httpx2.Client() as client:
        with Provider() as provider:
            client.post(provider.url)
        with pytest.raises(httpx2.TransportError):
            client.post(provider.url)
        with provider:
            assert client.post(provider.url).status_code == 404
