"""`recloser doctor`: looks now for what would otherwise fail at some later call."""

import asyncio
import re
import socket
import time
import urllib.request
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError

from recloser.activities.alerts.webhook import Webhook
from recloser.activities.models import Contract, Models
from recloser.activities.models.endpoints import Endpoints
from recloser.activities.models.pricing.listings import find_listing
from recloser.breakers.base import names
from recloser.breakers.base.budget import Budget
from recloser.breakers.base.faults import Fault
from recloser.breakers.base.hints import described
from recloser.breakers.base.text import brief
from recloser.breakers.limits.limit import holds
from recloser.breakers.spec.covers import FRAMEWORKS, named_models, price_of
from recloser.breakers.spec.routes import Model
from recloser.cli.connection import CodecError, connect
from recloser.cli.errors import CommandError
from recloser.cli.operate.setting_up import attribute_command
from recloser.cli.output import print_json, say
from recloser.cli.running import load_app
from recloser.memory.steps import NO_MODEL
from recloser.memory.store.store import StoreError
from recloser.memory.store.upkeep import UpkeepStore
from recloser.memory.storing import store_location
from recloser.plugin import Contents, RecloserPlugin, contents_of
from recloser.temporal.attributes import missing_attributes
from recloser.temporal.memos import RPC_TIMEOUT
from recloser.temporal.services import own
from recloser.worker import App

# An idle worker asks for work once a minute.
_GONE = 75.0
_ASKED_TOKENS = 16
_WITH_PROVIDER = re.compile(r"(?:litellm/|any-llm/|gateway/)?([\w-]+)[:/](.+)")
_CANNOT_START = "Mend this: no worker can start."


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "problem"]
    subject: str
    text: str
    remedy: str = ""


async def doctor(name: str, task_queue: str, ask: bool, as_json: bool) -> int:
    app, findings = load_app(name), []
    try:
        plugin = app.plugin()
    except ValueError as error:
        plugin = app.plugin(with_webhook=False)
        findings.append(Finding("problem", "webhook", str(error), _CANNOT_START))
    contents = contents_of(plugin)
    for check in (
        _temporal(app, plugin, task_queue),
        _models(contents, ask),
        _covered_models(contents),
        _stores(contents),
        _webhooks(contents),
    ):
        findings += [finding async for finding in check]
    if as_json:
        print_json(findings)
    else:
        for each in findings:
            say(f"{each.level:<8}{each.subject}: {each.text}")
            if each.remedy:
                say(f"{'':<8}{each.remedy}")
    return int(any(each.level == "problem" for each in findings))


def _with_remedy(subject: str, message: str, separator: str, otherwise: str) -> Finding:
    """From an error whose message may end in its own remedy."""
    text, found, remedy = message.rpartition(separator)
    if not found:
        return Finding("problem", subject, message, otherwise)
    return Finding("problem", subject, text + separator.rstrip(".: "), remedy)


async def _temporal(app: App, plugin: RecloserPlugin, task_queue: str) -> AsyncIterator[Finding]:
    try:
        async with connect(plugins=[plugin], embedded="never") as connection:
            client = connection.client
            yield Finding("ok", "server", f"it answers for the namespace {client.namespace}")
            missing = await missing_attributes(client)
            yield Finding("ok", "codec", "no breaker was found that it cannot decode")
            for group in missing:
                remedy = f"Run `recloser setup`, or else: {attribute_command(client, group)}"
                yield Finding("warning", "search attributes", f"{', '.join(group)} missing", remedy)
            if not missing:
                yield Finding("ok", "search attributes", "registered")
            try:
                app.worker(client, task_queue)
            except (ValueError, TypeError, RuntimeError) as error:
                yield Finding("problem", "app", brief(error, 600), _CANNOT_START)
            async for finding in _queues(client, contents_of(plugin), task_queue):
                yield finding
    except CodecError as error:
        yield _with_remedy("codec", str(error), "): ", "")
    except (CommandError, ValueError) as error:
        yield _with_remedy(
            "server", str(error), ". ", "Check the TEMPORAL_ and RECLOSER_ settings."
        )
    except RPCError as error:
        remedy = "Let these credentials list workflows and describe task queues."
        yield Finding("problem", "server", brief(error.message), remedy)


async def _queues(client: Client, contents: Contents, task_queue: str) -> AsyncIterator[Finding]:
    routes = (route for spec in contents.specs for route in spec.routes)
    activity, workflow = (
        TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    queues = {r.task_queue: (activity, "for its routes") for r in routes if r.task_queue}
    queues[task_queue] = workflow, "on it, or pass --task-queue"
    queues[own(client, names.CONTROL_QUEUE)] = workflow, "of this service with serve_breakers=True"
    if contents.sinks:
        queues[own(client, names.ALERT_QUEUE)] = activity, "that has the alerts set"
    for queue, (kind, which) in queues.items():
        request = DescribeTaskQueueRequest(
            namespace=client.namespace, task_queue=TaskQueue(name=queue), task_queue_type=kind
        )
        found = await client.workflow_service.describe_task_queue(request, timeout=RPC_TIMEOUT)
        since = time.time() - _GONE
        if workers := {p.identity for p in found.pollers if p.last_access_time.seconds > since}:
            yield Finding("ok", f"queue {queue}", f"polled by {len(workers)} in the last minute")
        else:
            yield Finding(
                "problem", f"queue {queue}", "nothing polls it", f"Start a worker {which}."
            )


async def _models(contents: Contents, ask: bool) -> AsyncIterator[Finding]:
    endpoints, models = Endpoints(contents.providers), Models(contents.providers)
    plain = Contract(instructions=None, output=str, tools=(), allow_cut_off=True)

    async def key(model: Model, subject: str) -> Finding:
        if model.task_queue is not None:
            remedy = f"Check it where the workers of {model.task_queue} run."
            if isinstance(endpoints.make(model.provider), Fault):
                return Finding("warning", subject, "its key is not here", remedy)
        if callable(contents.providers.get(model.provider)):
            return Finding("ok", subject, "each tenant brings a client; not checked")
        if isinstance(fault := endpoints.make(model.provider), Fault):
            return Finding("problem", subject, fault.message, "Set it wherever the workers run.")
        if not ask:
            return Finding("ok", subject, "its provider is set up; --ask tries it")
        try:
            async with asyncio.timeout(model.timeout):
                answer = await models.ask(model, plain, "Say OK.", max_tokens=_ASKED_TOKENS)
        except TimeoutError:
            return Finding("problem", subject, "no answer in time", "Check the provider's address.")
        if answer.answered or answer.fault is None:
            return Finding("ok", subject, "it answers")
        text = f"{answer.fault.reason}: {answer.fault.message}"
        return Finding("problem", subject, text, "Check its key, its account and the model's name.")

    try:
        for spec in contents.specs:
            for model in (each for each in spec.models if each is not NO_MODEL):
                subject = names.breaker_name(spec.name, model.name)
                yield await key(model, subject)
                if models.terms(model, plain).price is None:
                    text = "its price is unknown, so it cannot run under a dollar budget"
                    level: Literal["warning", "problem"]
                    level = "warning" if spec.budget.usd is None else "problem"
                    yield Finding(level, subject, text, "Pass Model(price=(input, output)).")
    finally:
        await endpoints.close()
        await models.close()


async def _covered_models(contents: Contents) -> AsyncIterator[Finding]:
    """Those that the cover names. The framework holds their keys. A bare name may be an alias."""
    if (cover := contents.covers.agents) is None:
        return
    budgets = (cover.budget, contents.per_workflow or Budget())
    for name in named_models(cover):
        subject = f"covered model {name}"
        provider, model = found.groups() if (found := _WITH_PROVIDER.match(name)) else ("", name)
        # Frameworks add a protocol to a provider's name, or take a model's name alone.
        sellers = (provider, re.split("[-_]", provider)[0]) if provider else ("openai", "google")
        if price_of(cover, name) or any(find_listing(each, "", model) for each in sellers):
            yield Finding("ok", subject, "its price is known; its key is not checked")
            continue
        counts_dollars = any(budget.usd is not None for budget in budgets) or any(
            limit.usd is not None and any(holds(limit, guard, name) for guard in FRAMEWORKS)
            for limit in contents.limits
        )
        yield Finding(
            "problem" if counts_dollars and provider else "warning",
            subject,
            "no price is known by this name, and a dollar budget or limit needs one",
            f"Pass Cover.agents(prices={{{name!r}: (input, output)}}).",
        )


async def _stores(contents: Contents) -> AsyncIterator[Finding]:
    for location in dict.fromkeys(map(store_location, contents.stores)):
        try:
            store = UpkeepStore(location)
            await asyncio.to_thread(store.count)
            exists = await asyncio.to_thread(store.exists)
        except (StoreError, ValueError) as error:
            yield _with_remedy("store", str(error), "). ", "Check RECLOSER_STORE.")
            continue
        if not exists:
            remedy = "If it should have memories, check RECLOSER_STORE."
            yield Finding("warning", "store", f"{store} does not exist yet", remedy)
        else:
            yield Finding("ok", "store", f"{store} can be read")


async def _webhooks(contents: Contents) -> AsyncIterator[Finding]:
    """It posts nothing, and shows only the host: the rest of the URL is a secret."""
    for hook in (sink for sink in contents.sinks if isinstance(sink, Webhook)):
        url = urlsplit(hook.url)
        subject = f"webhook at {url.hostname}"
        if url.scheme in urllib.request.getproxies() and not urllib.request.proxy_bypass(
            url.netloc
        ):
            remedy = "Try it with `recloser report --send`."
            yield Finding("warning", subject, "it is behind a proxy; not checked", remedy)
            continue
        try:
            address = url.hostname, url.port or (443 if url.scheme == "https" else 80)
            (await asyncio.to_thread(socket.create_connection, address, 5)).close()
        except (OSError, ValueError) as error:
            cause = described(error) if isinstance(error, OSError) else "its host is not valid"
            yield Finding("problem", subject, cause, "Check its URL, and the way from here to it.")
        else:
            yield Finding("ok", subject, "it takes connections")
