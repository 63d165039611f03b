"""The plugin: wrong guards, and life beside the rest of a Temporal deployment."""

import asyncio
import re
import socket
import subprocess
import urllib.request

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from temporalio import activity
from temporalio.contrib.opentelemetry import OpenTelemetryPlugin, create_tracer_provider
from temporalio.converter import DataConverter, DefaultPayloadConverter
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.worker import Worker

from recloser import (
    Activity,
    BreakerPolicy,
    Breakers,
    Budget,
    Cache,
    Guard,
    Model,
    RecloserPlugin,
    Unrecovered,
)
from recloser.activities.links.telemetry import prometheus
from recloser.temporal.attributes import is_indexed
from recloser.testing import LocalServer, answer, error
from tests.apps import coded
from tests.fleet import ROOT, Fleet, reasons, unique, until
from tests.interpreter import python

DEPLOYED = "grafana-dashboard.json", "prometheus-rules.yaml"
A = Model("fake:a", price=(1, 1))


@activity.defn
async def echo(text: str) -> str:
    return text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"routes": []}, "no routes"),
        ({"routes": A}, "routes is a list"),
        ({"routes": [A, A]}, "duplicate routes"),
        ({"routes": [Model("fake:a", name="a@gate")]}, "reserved"),
        ({"routes": [len]}, "@activity.defn"),
        ({"routes": ["openai:gpt-5"]}, "write Model"),
        ({"routes": [7]}, "neither a Model"),
        ({"skip": bool}, "need a fallback"),
        ({"noop": "empty"}, "noop must be a function"),
        ({"budget": 3}, "expected a Budget"),
        ({"park": -1}, "park must be"),
        ({"critical": ["speed"]}, "no metric is called 'speed'"),
        ({"critical": ["tool_churn_ratio"]}, "needs thresholds"),
    ],
)
def test_a_wrong_guard_fails_at_once_by_name(options, words):
    with pytest.raises(ValueError, match=f"guard 'wrong'.*{words}"):
        Guard("wrong", **{"routes": [A], **options})


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Model("gpt-5"), "provider:name"),
        (lambda: Model("a:b", max_tokens=0), "max_tokens"),
        (lambda: Model("a:b", price=(1, float("nan"))), "price"),
        (lambda: Activity(echo, timeout=0), "timeout"),
        (lambda: BreakerPolicy(failure_rate=2), "failure_rate"),
        (lambda: Cache(1, size=0), "size"),
        (
            lambda: RecloserPlugin([Guard("x", routes=[A]), Guard("x", routes=[A])]),
            "'x': duplicate",
        ),
        (lambda: RecloserPlugin(alerts="file:///secret"), "http or https"),
    ],
)
def test_a_wrong_setting_fails_at_once_by_name(build, words):
    with pytest.raises(ValueError, match=words):
        build()


async def test_an_unknown_price_under_a_dollar_budget_fails_at_worker_start(fleet):
    guard = Guard("unpriced", routes=[Model("local:gpt-5")], budget=Budget(usd=1))
    with pytest.raises(ValueError, match="guard 'unpriced': the price of local:gpt-5 is unknown"):
        await fleet.worker(guard)


def test_importing_the_library_loads_no_sdk_and_no_command_line():
    heavy = "{'openai', 'anthropic', 'genai_prices', 'typer', 'rich'}"
    code = f"from recloser import *; import sys; print({heavy} & set(sys.modules))"
    assert subprocess.check_output(python(code), text=True) == "set()\n"


async def test_workers_of_one_client_share_the_breakers_worker_and_keep_to_their_work(server):
    guard = Guard(unique(), routes=[Activity(echo, task_queue="far")])
    client = await server.connect(plugins=[RecloserPlugin([guard])])
    near = Worker(client, task_queue=guard.name)
    far = Worker(client, task_queue="far", activities=[echo])
    assert not far.config(active_config=True)["workflows"]
    assert near.config(active_config=True)["no_remote_activities"]
    async with near, far:
        plain_client = await server.connect()
        assert (await guard.execute(plain_client, "x", task_queue=guard.name)).value == "x"


async def test_a_converter_of_the_users_own_is_kept(own_server):
    class Own(DefaultPayloadConverter):
        pass

    guard, converter = Guard(unique(), routes=[echo]), DataConverter(payload_converter_class=Own)
    client = await own_server.connect(plugins=[RecloserPlugin([guard])], data_converter=converter)
    assert client.data_converter is converter
    async with Worker(client, task_queue="own"):
        assert (await guard.execute(client, "x", task_queue="own")).value == "x"


async def test_everything_works_behind_a_codec_and_without_search_attributes(provider):
    provider.script("a", "private answer", error(402, "Insufficient Balance, private words"))
    guard = Guard("coded", routes=[A], cache=Cache(0, stale=60))
    async with LocalServer(search_attributes=False) as server, Fleet(server) as fleet:
        worker = await fleet.worker(guard, connect={"data_converter": coded.converter})
        fleet.client, fleet.breakers = worker.client, Breakers(worker.client)
        await fleet.call(guard, "private question")
        result = await fleet.call(guard, "private question", id="call")
        assert (result.value, reasons(result)) == ("private answer", ["no_credit"])
        status = await fleet.status("coded@fake:a", state="open")
        assert status.cause.reason == "no_credit"
        assert (await fleet.breakers.explain("call")).calls[0].receipts == tuple(result.receipts)
        assert await fleet.breakers.parked() == []
        with pytest.raises(Unrecovered, match="breaker_open"):
            await fleet.call(guard, "another", id="failed")
        for id in ("call", "failed", "breaker:coded@fake:a"):
            history = await fleet.client.get_workflow_handle(id).fetch_history()
            assert b"private" not in b"".join(e.SerializeToString() for e in history.events)
        assert len(await fleet.breakers.setup()) == 4
        assert await fleet.breakers.setup() == []


async def test_a_call_that_parked_before_setup_is_found_by_its_workflow_id():
    guard = Guard("early", routes=[A], park=600, fallback=lambda text: "fallback")
    async with LocalServer(search_attributes=False) as server, Fleet(server) as fleet:
        await fleet.worker(guard)
        await fleet.breakers.lock_out("early@fake:a")
        call = asyncio.create_task(fleet.call(guard, "text", id="waiting"))
        await until(fleet.breakers.parked)
        await fleet.breakers.setup()
        await until(lambda: is_indexed(fleet.client))
        assert await fleet.breakers.parked("early") == []
        await fleet.breakers.recover("waiting", "fallback")
        assert (await call).value == "fallback"


async def test_metrics_and_spans_describe_attempts_and_name_no_tenant(provider, own_server):
    provider.script("a", answer("ok", usage=(100, 20)), error(402, "Insufficient Balance"))
    guard = Guard("seen", routes=[A], fallback=lambda text: "", skip=lambda text: not text)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    runtime = Runtime(telemetry=TelemetryConfig(metrics=prometheus(address)))
    spans, tracer = InMemorySpanExporter(), create_tracer_provider()
    tracer.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(tracer)
    connect = {"runtime": runtime, "plugins": [OpenTelemetryPlugin(add_temporal_spans=True)]}

    def exported(name, *labels):
        lines = urllib.request.urlopen(f"http://{address}/metrics").read().decode().splitlines()
        ours = [line for line in lines if line.startswith("recloser_")]
        assert "tenant" not in "".join(ours)
        return sum(
            float(line.split()[-1])
            for line in ours
            if line.startswith(name + "{") and all(label in line for label in labels)
        )

    async with Fleet(own_server) as fleet:
        await fleet.worker(guard, connect=connect)
        for text, key in (("x", "tenant"), ("", "tenant"), ("x", None)):
            await fleet.call(guard, text, key=key)

        async def shows_open():
            await fleet.call(guard, "x")
            return exported("recloser_state", 'state="open"') == 1

        await until(shows_open)
        await until(lambda: exported("recloser_scorecard", 'metric="volume"') >= 3)
    assert exported("recloser_attempts", 'outcome="ok"') == 1
    assert exported("recloser_attempts", 'outcome="error"', 'class="persistent"') == 1
    assert exported("recloser_calls", 'source="skip"') == 1
    assert exported("recloser_calls", 'source="fallback"') >= 2
    assert exported("recloser_microdollars") == 120
    assert exported("recloser_attempt_latency_count") == 2
    assert exported("recloser_attempt_latency_bucket", 'le="120000"') == 2
    deployed = "".join((ROOT / "deploy" / name).read_text() for name in DEPLOYED).replace(
        '\\"', '"'
    )
    selectors = re.findall(r"(recloser_\w+)(?:\{([^}]*)\})?", deployed)
    assert len(selectors) > 10
    for metric, labels in selectors:
        exact = re.findall(r'\w+="[^"]*"', labels)
        named = [f"{label}=" for label in re.findall(r"(\w+)(?:=~|!=)", labels)]
        assert exported(metric, *exact, *named), (metric, labels)
    tagged = [s.attributes for s in spans.get_finished_spans() if "recloser.guard" in s.attributes]
    assert [each["recloser.outcome"] for each in tagged[:2]] == ["ok", "error"]
    said = {name: value for name, value in tagged[0].items() if name.startswith("gen_ai.")}
    assert (said["gen_ai.provider.name"], said["gen_ai.request.model"]) == ("fake", "a")
    assert (said["gen_ai.usage.input_tokens"], said["gen_ai.usage.output_tokens"]) == (100, 20)
