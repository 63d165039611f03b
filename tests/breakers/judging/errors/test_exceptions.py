"""The real libraries, against a server on loopback. One file, since LiteLLM is slow to import."""

import errno
import json
import os
import socket
import threading
import urllib.request
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import aiohttp
import anthropic
import botocore.config
import botocore.session
import httpx
import httpx2
import openai
import pytest
import requests
from pydantic import BaseModel
from temporalio.exceptions import ApplicationError

from recloser.breakers.judging.errors.exceptions import classify_exception

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"

RESPONSES = Path(__file__).parents[3] / "fixtures" / "replies" / "responses.jsonl"
CASES = {case["id"]: case for case in map(json.loads, RESPONSES.read_bytes().splitlines())}
ERRORS = [case for case in CASES.values() if case["status"] != 200]
CASES["error-event"] = {
    "status": 200,
    "headers": {"content-type": "text/event-stream"},
    "body": 'event: error\ndata: {"error": {"type": "overloaded_error", "message": "Busy"}}\n\n',
}
MESSAGES = [{"role": "user", "content": "Hello"}]
TLS = httpx.create_ssl_context()  # slow to make, so the clients share one


class Provider(BaseHTTPRequestHandler):
    """Answers with the case that the path names first."""

    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        name = self.path.split("/")[1]
        if name == "hang":
            self.rfile.read()
        if name not in CASES:
            return
        body = CASES[name]["body"].encode()
        self.send_response_only(CASES[name]["status"])
        for header in (CASES[name]["headers"] | {"content-length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(scope="module")
def base():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def sdk(client, url, timeout=10):
    http = httpx2.Client(verify=TLS)
    return client(base_url=url, api_key="x", max_retries=0, timeout=timeout, http_client=http)


async def with_openai(url, timeout):
    with sdk(openai.OpenAI, url, timeout) as client:
        client.chat.completions.create(model="m", messages=MESSAGES)


async def with_anthropic(url, timeout):
    with sdk(anthropic.Anthropic, url, timeout) as client:
        client.messages.create(model="m", messages=MESSAGES, max_tokens=5)


async def with_httpx(url, timeout):
    httpx.post(url, timeout=timeout, verify=TLS).raise_for_status()


async def with_httpx2(url, timeout):
    httpx2.post(url, timeout=timeout, verify=TLS).raise_for_status()


async def with_requests(url, timeout):
    requests.post(url, timeout=timeout).raise_for_status()


async def with_urllib(url, timeout):
    urllib.request.urlopen(url, b"", timeout)


async def with_aiohttp(url, timeout):
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout)) as session:
        await session.post(url, raise_for_status=True)


async def with_litellm(url, timeout):
    import litellm

    with sdk(openai.OpenAI, url, timeout) as client:
        litellm.completion(
            "openai/m", MESSAGES, api_base=url, client=client, timeout=timeout, max_retries=0
        )


async def with_litellm_anthropic(url, timeout):
    import litellm

    litellm.completion("anthropic/m", MESSAGES, api_base=url, api_key="x", timeout=timeout)


async def with_pydantic_ai(url, timeout, output=str):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    http = httpx2.AsyncClient(verify=TLS)
    async with openai.AsyncOpenAI(
        base_url=url, api_key="x", max_retries=0, timeout=timeout, http_client=http
    ) as client:
        model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
        await Agent(model, output_type=output).run("Hello")


WITH_BODIES = [
    with_openai,
    with_anthropic,
    with_httpx,
    with_httpx2,
    with_requests,
    with_urllib,
    with_litellm,
    with_litellm_anthropic,
    with_pydantic_ai,
]
each_library = pytest.mark.parametrize("call", [*WITH_BODIES, with_aiohttp])


def classify(error):
    return classify_exception(error, now=1_800_000_000.0)


async def fault_of(call, url, timeout=10, **options):
    try:
        await call(url, timeout, **options)
    except Exception as error:
        return classify(error)
    pytest.fail(f"{url} raised nothing")


def caused(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize("call", WITH_BODIES)
async def test_every_error_reply_is_classed_the_same_through_a_library(base, call):
    judged = {}
    for case in ERRORS:
        fault = await fault_of(call, f"{base}/{case['id']}/chat/completions")
        judged[case["id"]] = (fault.outcome, fault.failure_class, fault.retry_after)
    assert judged == {case["id"]: tuple(case["expect"].values()) for case in ERRORS}


@each_library
async def test_a_time_out_is_transient(base, call):
    assert (await fault_of(call, f"{base}/hang", timeout=0.05)).reason == "timeout"


@each_library
async def test_a_dropped_or_refused_connection_is_transient(base, call):
    assert (await fault_of(call, f"{base}/drop")).reason == "connection"
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        assert (await fault_of(call, url)).reason == "connection"


async def test_without_a_body_the_status_and_headers_decide(base):
    async def streamed(url, timeout):
        with httpx.stream("POST", url, verify=TLS) as response:
            response.raise_for_status()

    for call in (with_aiohttp, streamed):
        fault = await fault_of(call, f"{base}/anthropic-429-itpm")
        assert (fault.reason, fault.retry_after) == ("throttled", 12)


@pytest.mark.parametrize("call", [with_httpx, with_requests, with_urllib, with_aiohttp])
@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (404, "", "fundamental"),
        (404, '{"detail": "Account not found"}', "fundamental"),
        (410, "<html><title>410 Gone</title></html>", "fundamental"),
        (403, '{"message": "Access Denied"}', "fundamental"),
        (409, '{"message": "The order exists"}', "fundamental"),
        (401, "", "persistent"),
    ],
)
async def test_a_4xx_about_one_resource_fails_only_that_call(base, call, status, body, kind):
    CASES["lookup"] = {"status": status, "headers": {}, "body": body}
    fault = await fault_of(call, f"{base}/lookup/orders/7")
    assert (fault.failure_class, fault.counts_against_breaker) == (kind, kind == "persistent")


@pytest.mark.parametrize(
    ("call", "status", "body"),
    [
        (with_httpx, 403, "Your API key lacks access"),
        (with_httpx, 403, "The account is suspended"),
        (with_httpx, 404, "The model m does not exist"),
        (with_openai, 404, ""),
    ],
)
async def test_a_4xx_about_a_key_account_or_model_is_persistent(base, call, status, body):
    CASES["lookup"] = {"status": status, "headers": {}, "body": body}
    assert (await fault_of(call, f"{base}/lookup")).failure_class == "persistent"


def test_urllib_can_still_read_the_body_afterwards(base):
    with pytest.raises(OSError) as raised:
        urllib.request.urlopen(f"{base}/deepseek-402", b"")
    classify(raised.value)
    assert raised.value.read().decode() == CASES["deepseek-402"]["body"]


@pytest.mark.parametrize(
    ("name", "reason"),
    [("bedrock-429-too-many-tokens", "throttled"), ("bedrock-429-per-day", "quota_exhausted")],
)
async def test_botocore_is_classed_by_its_parsed_response(base, name, reason):
    async def with_botocore(url, timeout):
        config = botocore.config.Config(retries={"total_max_attempts": 1}, defaults_mode="legacy")
        botocore.session.get_session().create_client(
            "bedrock-runtime",
            region_name="us-east-1",
            endpoint_url=url,
            aws_access_key_id="x",
            aws_secret_access_key="x",
            config=config,
        ).invoke_model(modelId="m", body=b"{}")

    assert (await fault_of(with_botocore, f"{base}/{name}")).reason == reason


async def test_an_error_event_in_a_stream_is_classed_by_its_body(base):
    async def openai_stream(url, timeout):
        chat = sdk(openai.OpenAI, url).chat
        list(chat.completions.create(model="m", messages=MESSAGES, stream=True))

    async def anthropic_stream(url, timeout):
        messages = sdk(anthropic.Anthropic, url).messages
        list(messages.create(model="m", messages=MESSAGES, max_tokens=5, stream=True))

    for call in (openai_stream, anthropic_stream):
        assert (await fault_of(call, f"{base}/error-event")).reason == "overloaded"


@pytest.mark.parametrize("call", [with_litellm, with_pydantic_ai])
@pytest.mark.parametrize("name", ["openrouter-200-upstream-429", "openrouter-200-upstream-401"])
async def test_an_error_inside_a_200_is_classed_where_the_library_raises_it(base, call, name):
    fault = await fault_of(call, f"{base}/{name}")
    assert fault.failure_class == CASES[name]["expect"]["class"]


async def test_a_body_that_an_sdk_cannot_parse_is_a_malformed_reply(base):
    fault = await fault_of(with_openai, f"{base}/deepseek-200-zero-bytes")
    assert fault.reason == "malformed_reply"


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("openai-ok-zero", "schema_invalid"),
        ("azure-200-filter-null", "content_filter"),
        ("openai-200-reasoning-length", "cut_off"),
    ],
)
async def test_what_pydantic_ai_makes_of_a_useless_answer_is_kept(base, name, reason):
    class Answer(BaseModel):
        label: str

    assert (await fault_of(with_pydantic_ai, f"{base}/{name}", output=Answer)).reason == reason


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (TimeoutError(), "timeout"),
        (ConnectionResetError(), "connection"),
        (OSError(errno.ENETUNREACH, "Network is unreachable"), "connection"),
        (FileNotFoundError(errno.ENOENT, "No such file"), "unclassified"),
        (ValueError("429 rate limit, timed out"), "unclassified"),
        (TypeError("Could not resolve authentication method"), "unclassified"),
        (json.JSONDecodeError("Expecting value", "", 0), "unclassified"),
        (caused(RuntimeError("search failed"), TimeoutError()), "timeout"),
        (ApplicationError("rate limit"), "application_error"),
        (caused(ApplicationError("failed"), TimeoutError()), "timeout"),
        (caused(ApplicationError("failed", non_retryable=True), TimeoutError()), "non_retryable"),
        (ExceptionGroup("", [ExceptionGroup("", [TimeoutError()])]), "timeout"),
        (ExceptionGroup("", [TimeoutError(), KeyError("bug")]), "unclassified"),
    ],
    ids=repr,
)
def test_an_exception_is_classed_by_its_kind_and_causes_never_its_text(error, reason):
    assert classify(error).reason == reason


async def keyless_openai(url, _):
    openai.AsyncOpenAI(base_url=url)


async def keyless_anthropic(url, _):
    http = httpx2.AsyncClient(verify=TLS)
    async with anthropic.AsyncAnthropic(base_url=url, http_client=http) as client:
        await client.messages.create(model="m", max_tokens=1, messages=MESSAGES)


async def keyless_litellm(url, _, provider):
    import litellm

    await litellm.acompletion(f"{provider}/m", MESSAGES, api_base=url)


async def keyless_pydantic_ai(_url, _, provider):
    from pydantic_ai import Agent

    Agent(f"{provider}:m")


@pytest.mark.parametrize(
    ("call", "options"),
    [
        (keyless_openai, {}),
        (keyless_anthropic, {}),
        (keyless_litellm, {"provider": "openai"}),
        (keyless_litellm, {"provider": "anthropic"}),
        (keyless_pydantic_ai, {"provider": "openai"}),
        (keyless_pydantic_ai, {"provider": "anthropic"}),
    ],
)
async def test_a_key_that_this_worker_lacks_is_not_the_routes_fault(
    base, monkeypatch, call, options
):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    fault = await fault_of(call, f"{base}/openai-401", **options)
    assert (fault.reason, fault.counts_against_breaker) == ("missing_key", False)


async def test_another_misuse_of_an_sdk_is_no_missing_key(base):
    async def without_messages(url, _):
        with sdk(anthropic.Anthropic, url) as client:
            client.messages.create(model="m")

    assert (await fault_of(without_messages, base)).reason == "unclassified"


def test_next_retry_delay_is_a_stated_wait():
    assert classify(ApplicationError("", next_retry_delay=timedelta(seconds=7))).retry_after == 7


def test_a_bug_in_a_handler_is_not_hidden_by_what_it_handled():
    wrapper, bug = RuntimeError("search failed"), KeyError("retries")
    wrapper.__context__ = bug.__context__ = TimeoutError()
    assert (classify(wrapper).reason, classify(bug).reason) == ("timeout", "unclassified")


def test_an_unclassified_fault_names_the_type_and_hides_keys():
    assert classify(ValueError("bad sk-abcdef123456")).message == "ValueError: bad [removed]"


def test_a_cyclic_exception_whose_attributes_raise_is_unclassified():
    class Awkward(Exception):
        @property
        def response(self):
            raise RuntimeError

        def __str__(self):
            raise RuntimeError

    error = Awkward()
    assert classify(caused(error, caused(Awkward(), error))).reason == "unclassified"
