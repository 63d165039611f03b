"""Providers, keys and the user's own clients."""

import base64
import itertools
import json
import socket
import struct
import subprocess
import zlib

import anthropic
import httpx2
import openai
import pytest

from recloser.activities.models import Models
from recloser.breakers.base.budget import Cost
from recloser.testing.behaviours import answer, error, raw, reset
from tests.interpreter import python


def test_importing_loads_no_sdk_and_preparing_only_the_one_in_use():
    code = """
import sys
from recloser.activities.models import Models
from recloser.breakers.spec.routes import Model
heavy = {"openai", "anthropic", "httpx2", "genai_prices"}
print(heavy & sys.modules.keys())
Models().prepare([Model("fake:m"), Model("unset:m")])
print(heavy - sys.modules.keys())
"""
    assert subprocess.check_output(python(code), text=True).split() == [
        "set()",
        "{'anthropic'}",
    ]


@pytest.mark.parametrize(
    ("name", "settings", "variable"),
    [
        ("openai", {"OPENAI_BASE_URL": "", "OPENAI_API_KEY": " "}, "OPENAI_API_KEY"),
        ("anthropic", {"ANTHROPIC_BASE_URL": ""}, "ANTHROPIC_API_KEY"),
        ("my-own.llm", {"MY_OWN_LLM_API_KEY": "k"}, "MY_OWN_LLM_BASE_URL"),
        ("fake", {"FAKE_BASE_URL": "127.0.0.1:1/v1"}, "FAKE_BASE_URL"),
        ("fake", {"FAKE_BASE_URL": "http://127.0.0.1:port"}, "FAKE_BASE_URL"),
        ("fake", {"FAKE_API_KEY": "two\nlines"}, "FAKE_API_KEY"),
    ],
)
async def test_a_missing_or_bad_setting_is_named(ask, monkeypatch, name, settings, variable):
    async def never(*_, **__):
        pytest.fail("a request was made")

    monkeypatch.setattr(httpx2.AsyncClient, "send", never)
    for setting in settings.items():
        monkeypatch.setenv(*setting)
    result = await ask("Hi", f"{name}:m")
    assert (result.fault.reason, result.cost) == ("missing_key", Cost())
    assert variable in result.fault.message


async def test_the_key_is_read_at_each_call_and_none_is_sent_without_one(ask, route, monkeypatch):
    def credentials():
        return [v for k, v in ask.sent.headers.items() if k in ("authorization", "x-api-key")]

    await ask("Hi", route)
    assert credentials() == []
    for key in ("first-key", "second-key"):
        monkeypatch.setenv(f"{route.partition(':')[0].upper()}_API_KEY", f"{key}\n")
        await ask("Hi", route)
        assert [value.removeprefix("Bearer ") for value in credentials()] == [key]


@pytest.mark.parametrize("own_key", ["", "its-own-key"])
async def test_openais_credentials_go_to_openai_alone(ask, monkeypatch, own_key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "authorization: Bearer private\nX-Team: private")
    monkeypatch.setenv("FAKE_API_KEY", own_key)
    models = Models()
    await ask("Hi", via=models)
    assert "private" not in str(ask.sent.headers)
    assert ask.sent.headers.get("authorization", "").removeprefix("Bearer ") == own_key
    await ask("Hi", "openai:m", via=models)
    assert ask.sent.headers["openai-organization"] == "private"
    await models.close()


@pytest.mark.parametrize("key", ["plainwordsnopatternknows", "hunter"])
async def test_the_keys_value_is_removed_from_whatever_echoes_it(ask, monkeypatch, key):
    monkeypatch.setenv("FAKE_API_KEY", key)
    refusal = {"choices": [{"message": {"refusal": f"Not with {key}"}}], "model": key}
    for reply in (error(401, f"Who is {key}?"), raw(200, json.dumps(refusal))):
        result = await ask(reply)
        assert key not in repr(result)
        assert "[key]" in result.fault.message


async def test_a_refused_connection_is_free_but_a_reset_one_may_be_billed(ask, route, monkeypatch):
    result = await ask(reset(), route)
    assert (result.fault.reason, result.cost) == ("connection", None)
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unserved.getsockname()[1]}"
        monkeypatch.setenv(f"{route.partition(':')[0].upper()}_BASE_URL", url)
        result = await ask("Hi", route)
    assert (result.fault.reason, result.cost) == ("connection", Cost())


async def test_it_works_unprepared_and_again_after_closing(ask, monkeypatch):
    models = Models()
    monkeypatch.setattr(models, "prepare", lambda _: None)
    for _ in range(2):
        assert (await ask("Hi", via=models)).value.text == "Hi"
        await models.close()


CLIENTS = {
    "openai": (lambda url, **o: openai.AsyncOpenAI(base_url=url, **o), "/chat/completions"),
    "azure": (
        lambda url, **o: openai.AsyncAzureOpenAI(azure_endpoint=url, api_version="v", **o),
        "/openai/deployments/m/chat/completions?api-version=v",
    ),
    "anthropic": (lambda url, **o: anthropic.AsyncAnthropic(base_url=url, **o), "/v1/messages"),
}


@pytest.mark.parametrize(("make", "path"), CLIENTS.values(), ids=CLIENTS)
async def test_a_users_client_sends_once_and_within_our_limits(ask, provider, make, path):
    async with make(provider.url, api_key="the-users-key", max_retries=5, timeout=0.01) as client:
        models = Models({"own": client})
        assert (await ask(answer("Hi", delay=0.05), "own:m", via=models)).value.text == "Hi"
        assert ask.sent.path == path
        assert ("max_completion_tokens" in ask.sent.body) == ("deployments" in path)
        busy = await ask(error(500, "the-users-key failed"), "own:m", via=models)
        assert "[key] failed" in busy.fault.message
        endless = await ask(raw(500, itertools.repeat(b"x" * 65536)), "own:m", via=models)
        assert endless.fault.reason == "reply_too_large"
        await models.close()
        assert not client.is_closed()


@pytest.mark.parametrize(("make", "path"), CLIENTS.values(), ids=CLIENTS)
async def test_a_gateways_key_in_a_header_is_removed_too(ask, provider, make, path):
    headers = {"Gateway-Auth": "Bearer plain/words/unknown"}
    async with make(provider.url, api_key="k", default_headers=headers) as client:
        echo = raw(401, r'{"error": "Who is plain\/words\/unknown?"}')
        result = await ask(echo, "own:m", via=Models({"own": client}))
    assert result.fault.message == "HTTP 401: Who is [key]?"


def aws_event(event):
    """One frame of AWS's binary event stream."""
    pairs = {b":message-type": b"event", b":event-type": b"chunk"}
    head = b"".join(
        b"%c%b\x07%b%b" % (len(k), k, struct.pack(">H", len(v)), v) for k, v in pairs.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(head) + len(payload), len(head))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


async def test_bedrock_and_vertex_clients_work(ask, provider):
    pytest.importorskip("botocore", reason="Bedrock's streams need botocore")
    bedrock = anthropic.AsyncAnthropicBedrock(base_url=provider.url, api_key="k", aws_region="r")
    vertex = anthropic.AsyncAnthropicVertex(
        base_url=provider.url, access_token="t", region="r", project_id="p"
    )
    async with bedrock, vertex:
        models = Models({"bedrock": bedrock, "vertex": vertex})
        said = {"type": "content_block_delta", "index": 0, "delta": {"text": "Hi"}}
        stop = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
        # Both name the model in the path, not in the body.
        provider.script("", raw(200, [aws_event(said), aws_event(stop)], {}))
        assert (await ask("", "bedrock:m", via=models, stream=True)).value.text == "Hi"
        assert ask.sent.path == "/model/m/invoke-with-response-stream"
        provider.script("", raw(200, '{"role": "assistant", "content": "Hi"}'))
        assert (await ask("", "vertex:m", via=models)).value.text == "Hi"
        assert ask.sent.path.endswith("/models/m:rawPredict")


def test_a_sync_client_is_rejected_by_name(provider):
    with (
        openai.OpenAI(base_url=provider.url, api_key="k") as client,
        pytest.raises(ValueError, match=r"providers\['own'\].*AsyncOpenAI"),
    ):
        Models({"own": client})
