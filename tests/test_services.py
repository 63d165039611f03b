"""Several services in one namespace, and versions of one side by side."""

import asyncio
from dataclasses import replace

import pytest
from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import SetWorkerDeploymentCurrentVersionRequest
from temporalio.common import WorkerDeploymentVersion
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.service import RPCError
from temporalio.worker import Worker, WorkerDeploymentConfig

from recloser import Activity, Breakers, Guard, Limit, RecloserPlugin
from recloser.breakers.base import names
from recloser.reporting import schedule_report
from tests.fleet import unique, until


class Reversing(PayloadCodec):
    async def encode(self, payloads):
        data = [each.SerializeToString()[::-1] for each in payloads]
        return [Payload(metadata={"encoding": b"reversed"}, data=each) for each in data]

    async def decode(self, payloads):
        assert all(each.metadata["encoding"] == b"reversed" for each in payloads)
        return [Payload.FromString(each.data[::-1]) for each in payloads]


@activity.defn
async def echo(text: str) -> str:
    return text


def guard_of(name, fallback="fallback", route=echo):
    routes = [Activity(route, name="echo")]
    return Guard(name, routes=routes, noop=lambda got, _: not got, fallback=lambda text: fallback)


async def served_by(client, workflow_id):
    """Who ran each of its workflow tasks."""
    events = (await client.get_workflow_handle(workflow_id).fetch_history()).events
    done = (e for e in events if e.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED)
    return [event.workflow_task_completed_event_attributes.identity for event in done]


@pytest.mark.parametrize("service", ["a/b", "a:b", "it's", "x" * 21, 5])
def test_a_service_name_that_cannot_be_part_of_an_id_is_refused(service):
    with pytest.raises(ValueError, match="up to 20 letters"):
        RecloserPlugin(service=service)


def test_the_longest_names_still_fit_an_id_and_lead_back_to_it():
    keyed = [names.breaker_name("guard", "route", "k" * 232 + end) for end in "ab"]
    ids = {names.in_service("s" * 20, names.workflow_id(name)) for name in keyed}
    assert [len(id) for id in ids] == [255, 255]
    assert {names.in_service("s" * 20, names.workflow_id(names.name_of(id))) for id in ids} == ids


@pytest.fixture(scope="module")
def server(whole_server):
    return whole_server


async def test_a_service_that_only_the_worker_is_told_of_is_refused(server):
    with pytest.raises(ValueError, match=r"to Client\.connect"):
        Worker(await server.connect(), task_queue="q", plugins=[RecloserPlugin(service="shop")])


async def test_services_with_other_codecs_and_the_same_names_keep_apart(fleet):
    guard, alerts = guard_of(unique()), []
    name, limits = f"{guard.name}@echo", [Limit("daily", requests=100, per=86400)]
    await fleet.worker(guard)
    await fleet.breakers.lock_out(name)
    await fleet.status(name, state="locked_out")
    coded = {"data_converter": replace(DataConverter.default, payload_codec=Reversing())}
    shop = {"connect": coded, "limits": limits, "task_queue": "shop"}
    client = (await fleet.worker(guard, plugin={"service": "shop"}, **shop)).client
    assert (await guard.execute(client, "hello", task_queue="shop")).value == "hello"

    aside = {"service": "shop", "serve_breakers": False}
    shop["connect"] = coded | {"identity": "aside"}
    await fleet.worker(guard, alerts=alerts.append, plugin=aside, **shop)
    theirs = Breakers(client)
    await theirs.lock_out(name, reason="theirs")
    await fleet.breakers.reset(name)
    await fleet.status(name, state="closed")
    assert [each.state for each in await until(lambda: theirs.status("*@echo"))] == ["locked_out"]
    ours = await until(lambda: fleet.breakers.status(f"{guard.name}@e*"))
    assert [each.state for each in ours] == ["closed"]
    assert "theirs" in (await until(lambda: alerts))[0].text
    assert "aside" not in await served_by(client, f"shop/breaker:{name}")
    assert len(await until(lambda: theirs.limits("daily"))) == 1
    assert await fleet.breakers.limits() == []
    assert await schedule_report(client)
    assert await schedule_report(fleet.client)


async def test_naming_a_service_lifts_no_lock_out(fleet):
    guard = guard_of(unique())
    unnamed = await fleet.worker(guard)
    await fleet.breakers.lock_out(f"{guard.name}@echo")
    await fleet.status(f"{guard.name}@echo", state="locked_out")
    await fleet.stop(unnamed)
    named = await fleet.worker(guard, plugin={"service": "named"})
    assert (await fleet.call(guard, "hello")).value == "fallback"
    [effect] = await Breakers(named.client).reset(f"{guard.name}@echo")
    assert effect.message == "locked_out -> closed"


async def test_a_call_stays_on_its_version_and_breakers_move_to_the_current_one(fleet):
    name, began, release = unique(), asyncio.Event(), asyncio.Event()

    @activity.defn
    async def held(text: str) -> str:
        began.set()
        await release.wait()
        return ""

    async def deploy(build):
        version = WorkerDeploymentConfig(WorkerDeploymentVersion("app", build), True)
        worker = await fleet.worker(
            guard_of(name, build, held),
            plugin={"service": "versioned"},
            connect={"identity": build},
            deployment_config=version,
        )
        request = SetWorkerDeploymentCurrentVersionRequest(
            namespace="default", deployment_name="app", build_id=build
        )

        async def is_current():
            try:
                return await fleet.client.workflow_service.set_worker_deployment_current_version(
                    request
                )
            except RPCError:  # until the server has seen its pollers
                return False

        await until(is_current)
        return Breakers(worker.client)

    breakers = await deploy("one")
    await breakers.lock_out(f"{name}@other")
    call = asyncio.create_task(fleet.call(guard_of(name), "hello"))
    await began.wait()
    await deploy("two")

    async def has_moved():
        await breakers.lock_out(f"{name}@other")
        return (await served_by(fleet.client, f"versioned/breaker:{name}@other"))[-1:] == ["two"]

    async def is_new():
        return (await fleet.call(guard_of(name), "hello")).value == "two"

    await until(has_moved)
    assert (await breakers.show(f"{name}@other")).state == "locked_out"
    release.set()
    assert (await call).value == "one"
    await until(is_new)


async def test_a_service_lists_and_recovers_only_its_own_parked_calls(fleet):
    routes, calls = [Activity(echo, name="echo")], {}
    guard = Guard(unique(), routes=routes, park=600, fallback=lambda text: "fallback")
    for service in ("", "parks"):
        queue = {"task_queue": unique()}
        client = (await fleet.worker(guard, plugin={"service": service}, **queue)).client
        await Breakers(client).lock_out(f"{guard.name}@echo")
        call = asyncio.create_task(guard.execute(client, "hello", id=unique(), **queue))
        await until(lambda client=client: Breakers(client).parked(guard.name))
        calls[service] = Breakers(client), call
    for service, (breakers, call) in reversed(calls.items()):
        assert [each.service for each in await breakers.parked(guard.name)] == [service]
        assert len(await breakers.recover(guard.name, "answer", answer=f"by {service}")) == 1
        assert (await call).value == f"by {service}"
