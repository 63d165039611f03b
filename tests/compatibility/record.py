"""Record a format's fixtures, for later releases to open. It takes a few minutes.

python -m tests.compatibility.record v2

`histories/v2` holds every type of workflow, `histories/v2-paths` a history for each path that one
can take, and `stores/v2.*` the recall stores. Record them for each release that changes what is
stored, and never rewrite a released one. Nothing is overwritten: to record an unreleased format
again, delete its files. Names of scenes after the format's record only those. For a trial, set
RECLOSER_FIXTURES to a copy of `tests/fixtures`: the recorder and the tests both go by it.
"""

import argparse
import asyncio
import base64
import contextlib
import gzip
import json
import logging
import os
import re
import socket
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from temporalio.service import RPCError
from temporalio.worker import Worker
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from recloser import Breakers, Budget, Guard, Limit, Unrecovered
from recloser.activities.models.endpoints import variable
from recloser.breakers.base import names
from recloser.breakers.circuit.state import BreakerState
from recloser.breakers.circuit.status import Identity
from recloser.memory import Item, TriageBatch
from recloser.reporting import send_report
from recloser.testing import LocalServer, Provider, answer, error
from tests.compatibility import app, stores
from tests.compatibility.paths import (
    agents,
    breakers,
    calls,
    guards,
    limits,
    operating,
    parking,
    tasks,
)
from tests.compatibility.paths.stage import GOOD, NO_CREDIT, Stage
from tests.compatibility.paths.workflows import Script
from tests.fleet import Fleet, reasons, until

# Those that mostly wait come first.
SCENES = {
    name: play
    for each in (parking, operating, breakers, limits, tasks, agents, calls)
    for name, play in each.SCENES.items()
}
TRIES = 4
patiently = retry(retry=retry_if_exception_type(RPCError), stop=stop_after_attempt(5))
_OWN = (f"{Path.cwd()}/", sys.prefix, f"{tempfile.gettempdir()}/", "key-of-")
TRACE = re.compile("|".join([*map(re.escape, _OWN), rf"\b{re.escape(socket.gethostname())}\b"]))


async def calls_and_breakers(fleet, provider):
    async def triage(id, text="text", **options):
        return await fleet.call(app.triage, text, id=f"call-{id}", **options)

    provider.script("first", GOOD, "prose", GOOD, error(503))
    provider.script("second", GOOD, GOOD, NO_CREDIT)
    for id in ("healthy", "repaired", "second-route", "second-again", "stale"):
        await triage(id)
    await triage("skipped", "")
    await until(lambda: _is_refused(fleet, app.triage))
    await triage("refused", "new text")
    await triage("keyed", key="tenant/1")
    provider.script("first", GOOD)
    await until(lambda: _is_served(fleet, app.triage))
    await fleet.breakers.lock_out("triage@fake:second", duration=0.5, reason="why", operator="who")
    await fleet.status("triage@fake:second", state="open")
    await fleet.breakers.probe("triage@fake:second")
    await fleet.breakers.reset("triage@*")
    with contextlib.suppress(Unrecovered):
        await fleet.call(app.finder, "nothing", id="call-unrecovered")
    handle = fleet.client.get_workflow_handle("breaker:triage@fake:second~tenant%2F1")
    first_run = (await handle.describe()).run_id
    while (await handle.describe()).run_id == first_run:  # a key's continues as new soonest
        await handle.signal("probe")
        await handle.query("status")


async def _is_refused(fleet, guard):
    return reasons(await fleet.call(guard, "text"))[0] == "breaker_open"


async def _is_served(fleet, guard):
    return not (await fleet.call(guard, "text")).degraded


async def parked_calls(fleet, provider):
    provider.script("patient", NO_CREDIT)
    ids = ("call-parked-answered", "call-parked-woken")
    calls = [asyncio.create_task(fleet.call(app.patient, "text", id=id)) for id in ids]
    await fleet.status("patient@fake:patient", parked=2)
    await until(lambda: fleet.breakers.parked(ids[0]))
    await fleet.breakers.recover(ids[0], "answer", answer="from an operator")
    provider.script("patient", "healed")
    await fleet.breakers.reset("patient@*")
    await asyncio.gather(*calls)


async def gate(fleet, provider):
    provider.script("gated", *[answer(""), "fine", "fine"] * 30)
    await fleet.calls(app.gated, 30)
    await fleet.status("gated@gate", state="open")
    await until(lambda: _is_gated(fleet))
    await fleet.breakers.reset("gated@gate")


async def alerts_and_endings(fleet, provider):
    """A sink on another worker that fails once, a cancellation, and a retirement."""
    tries = []

    def sink(alert):
        tries.append(alert.name)
        if tries.count(alert.name) == 1:
            raise ConnectionError("down")

    guards = [Guard(f"alerting-{number}", routes=[app.search]) for number in range(4)]
    other = await fleet.worker(*guards, alerts=sink, connect={"identity": "other"}, task_queue="o")
    for guard in guards:
        await fleet.breakers.lock_out(f"{guard.name}@search")
    await until(lambda: all(tries.count(f"{guard.name}@search") == 2 for guard in guards))
    await fleet.stop(other)
    await fleet.client.get_workflow_handle("scorecard:gated").cancel()
    idle = BreakerState(identity=Identity(guard="idle", route="search"), retire_after=0.1)
    await fleet.client.execute_workflow(
        names.BREAKER_WORKFLOW,
        idle.to_wire(),
        id="breaker:idle@search",
        task_queue=names.CONTROL_QUEUE,
    )


async def _is_gated(fleet):
    return (await fleet.call(app.gated, "text", id="call-gated")).source == "fallback"


async def memory(fleet, provider):
    provider.script("memory", '{"memories": ["The user lives in Lisbon"]}', "prose")
    await fleet.call(app.memory.observe, "user: I live in Lisbon.", id="call-observe")
    await fleet.call(app.memory.reflect, id="call-reflect")
    batch = TriageBatch(items=[Item(id="1", text="A fee")], labels={"billing": ["fee"]})
    await fleet.call(app.memory.triage, batch, id="call-triage-batch")
    provider.script("memory", "user lives city")
    await fleet.breakers.reset("memory.*")
    await fleet.call(app.memory.recall, "in which city is it that the user lives", id="call-recall")


async def task(fleet, provider):
    provider.script("first", answer(GOOD, usage=(10, 50)))
    provider.script("chat", answer("", tool_calls=[("LookUp", {"id": "7"})]), "An answer")
    provider.script("summary", "Earlier, little was said.")
    handle = await fleet.client.start_workflow(app.Agent.run, None, id="task", task_queue="v")

    async def has_degraded():
        return (await fleet.breakers.explain("task")).calls

    await until(has_degraded)
    await fleet.breakers.raise_budget("task", Budget(usd=1))
    await handle.result()


def without_traces(value):
    """A stack trace names the files of the machine that recorded it. Nothing else may."""
    if isinstance(value, list):
        return list(map(without_traces, value))
    if not isinstance(value, dict):
        assert not TRACE.search(str(value)), value
        return value
    if encoded := value.get("encodedAttributes"):
        attributes = json.loads(base64.b64decode(encoded["data"])) | {"stack_trace": ""}
        encoded["data"] = base64.b64encode(json.dumps(attributes).encode()).decode()
    if "metadata" in value:
        for encoded in (value.get("data", ""), *value["metadata"].values()):
            without_traces(base64.b64decode(encoded).decode(errors="replace"))
        return value
    return {key: without_traces(each) for key, each in value.items() if key != "stackTrace"}


@patiently
async def file_of(client, execution):
    handle = client.get_workflow_handle(execution.id, run_id=execution.run_id)
    history = without_traces((await handle.fetch_history()).to_json_dict())
    text = json.dumps({"workflow_id": execution.id, "history": history})
    return gzip.compress(text.encode(), mtime=0)


@patiently
async def executions(client):
    return sorted([each async for each in client.list_workflows()], key=lambda e: e.start_time)


async def every_type(fleet, provider, _):
    options = {"limits": [Limit("calls", requests=1000, per=guards.AGES, guards="finder")]}
    worker = await Stage("", fleet, provider).worker(*app.GUARDS, workflows=[app.Agent], **options)
    async with asyncio.timeout(300):
        for scene in (calls_and_breakers, parked_calls, gate, memory, task):
            await scene(fleet, provider)
        await (await send_report(worker.client)).result()
        await asyncio.sleep(6)  # the last batches, and the keys' grouped alert
        await alerts_and_endings(fleet, provider)
    kept = [
        each
        for each in await executions(fleet.client)
        if each.workflow_type != "recloser.call" or each.id.startswith("call-")
    ]
    return {f"{number:02}-{each.workflow_type}": each for number, each in enumerate(kept)}, []


async def every_path(fleet, provider, scenes):
    """The runs to keep by name, and the scenes that strayed, as one may on a busy machine."""
    kept, strayed, alerts, slots = {}, [], [], asyncio.Semaphore(6)

    async def play(name):
        stage = Stage(name, fleet, provider, alerts)
        try:
            async with slots, asyncio.timeout(180):
                await SCENES[name](stage)
        except Exception:
            logging.exception("Scene %s", name)
            strayed.append(name)
        else:
            kept.update(stage.kept)

    stage = Stage("", fleet, provider)
    tasks.script_shared_guards(stage)
    await stage.worker(
        *guards.GUARDS.values(),
        workflows=[Script],
        activities=[guards.covered],
        alerts=alerts.append,
        limits=guards.LIMITS,
        plugin=guards.COVERS,
    )
    plain = await fleet.server.connect(identity="plain")
    async with (
        Worker(fleet.client, task_queue=guards.PLAIN_QUEUE, activities=[guards.act]),
        Worker(plain, task_queue=guards.FOREIGN_QUEUE, activities=[guards.act]),
    ):
        with contextlib.suppress(TimeoutError):  # every guard's control workflows start first
            await until(lambda: _is_quick(fleet), 60)
        await asyncio.gather(*map(play, scenes))
    await asyncio.sleep(3)  # the last batches, and the listing
    found, named = await executions(fleet.client), {}
    for id, name in kept.items():
        first, *later = (each for each in found if each.id == id)
        named |= {name: first} | {f"{name}-run-{n}": run for n, run in enumerate(later, start=2)}
    return named, strayed


async def _is_quick(fleet):
    began = time.monotonic()
    await fleet.calls(guards.GUARDS["steady"], 3)
    return time.monotonic() - began < 3


async def on_a_new_server(play, scenes):
    logging.disable(logging.WARNING)  # every scene is one of trouble
    # With no deadlock detector, which on a busy machine would leave failed tasks in the histories.
    os.environ.update(TEMPORAL_DEBUG="1", GOGC="400")
    with Provider() as provider, tempfile.TemporaryDirectory() as scratch:
        os.environ["RECLOSER_STORE"] = f"{scratch}/memory.sqlite"
        for name in guards.PROVIDERS:
            os.environ.update(provider.env(name) | {variable(name, "API_KEY"): f"key-of-{name}"})
        async with LocalServer() as server, Fleet(server) as fleet:
            # An identity is by default the name of the machine.
            fleet.queue, fleet.client = "v", await server.connect(identity="client")
            fleet.breakers = Breakers(fleet.client)
            runs, strayed = await play(fleet, provider, scenes)
            return {name: await file_of(fleet.client, run) for name, run in runs.items()}, strayed


def until_none_strays(play, folder, scenes):
    folder.mkdir(parents=True, exist_ok=True)
    for _ in range(TRIES):
        try:
            files, scenes = asyncio.run(on_a_new_server(play, scenes))
        except Exception:
            logging.exception("Recording %s", folder.name)
            continue
        for name, content in files.items():
            with (folder / f"{name}.json.gz").open("xb") as file:
                file.write(content)
        if not scenes:
            return
    raise AssertionError(f"{folder.name} still lacks {' '.join(scenes)}")


def record(fixtures, name, scenes):
    """Each part has a process of its own, since the environment says where its provider is."""
    histories, parts = fixtures / "histories", []
    with ProcessPoolExecutor(3, get_context("spawn")) as pool:
        paths = every_path, histories / f"{name}-paths", scenes or list(SCENES)
        parts.append(pool.submit(until_none_strays, *paths))
        if not scenes:
            parts.append(
                pool.submit(until_none_strays, every_type, histories / name, ["everything"])
            )
            parts.append(pool.submit(stores.record, fixtures / "stores", name))
    for part in parts:
        part.result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("name")
    parser.add_argument("scenes", nargs="*", metavar="SCENE")
    args = parser.parse_args()
    record(stores.FIXTURES, args.name, args.scenes)
