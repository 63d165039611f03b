"""Delivers alerts: to the log always, and to the user's webhooks and activities."""

import asyncio
import html
import inspect
import json
import logging
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias
from urllib.parse import urlsplit

from temporalio import activity
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from recloser.activities.remote import RPC_TIMEOUT, signal_with_start
from recloser.breakers import names
from recloser.breakers.incidents import Alert
from recloser.breakers.outbox import EVERYONE, LOG, Outbox, Round
from recloser.breakers.spec import adapter, annotations, described
from recloser.breakers.status import Identity

logger = logging.getLogger("recloser.alerts")

_DELIVERY_SECONDS = 10.0
_ROUND_SECONDS = 2.0
# How often an alert is handed back, for a worker that knows its guard to take.
_HAND_BACKS = 30
_SLACK_BLOCK = 2900


@dataclass(frozen=True)
class Webhook:
    """Posts each alert as JSON. A Slack URL gets Slack's format, unless `format` says otherwise."""

    url: str = field(repr=False)  # it is a secret
    format: Literal["json", "slack"] | None = None

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise ValueError("an alert webhook needs an http or https URL, with no user name in it")
        if self.format not in (None, "json", "slack"):
            raise ValueError(f'a webhook\'s format is "json" or "slack", not {self.format!r}')

    def __call__(self, alert: Alert) -> None:
        is_slack = urlsplit(self.url).hostname == "hooks.slack.com"
        as_slack = self.format == "slack" or (self.format is None and is_slack)
        request = urllib.request.Request(
            self.url,
            json.dumps(_for_slack(alert) if as_slack else alert.to_wire()).encode(),
            {"Content-Type": "application/json", "Idempotency-Key": alert.id},
        )
        # Unlike httpx, urllib does not log the URL. Its errors may quote it, so they are replaced.
        try:
            urllib.request.urlopen(request, timeout=_DELIVERY_SECONDS).close()
        except urllib.error.HTTPError as error:
            raise ConnectionError(f"the webhook answered {error.code}") from None
        except Exception as error:
            raise ConnectionError(f"the webhook failed with {type(error).__name__}") from None


Sink: TypeAlias = Callable[[Any], Any]


def _for_slack(alert: Alert) -> dict[str, Any]:
    # Plain-text blocks, so that a provider's words can neither link nor mention anyone.
    text = html.escape(alert.text, quote=False)
    pieces = [text[at : at + _SLACK_BLOCK] for at in range(0, len(text), _SLACK_BLOCK)][:40]
    blocks: list[dict[str, Any]] = [
        {"type": "section", "text": {"type": "plain_text", "text": piece}} for piece in pieces
    ]
    blocks.append({"type": "context", "elements": [{"type": "plain_text", "text": alert.id}]})
    return {"text": text[:_SLACK_BLOCK], "mrkdwn": False, "blocks": blocks}


@dataclass(frozen=True, eq=False)
class Subscriber:
    guards: Collection[str]
    sinks: tuple[Sink, ...]


class Courier:
    """The alert activities, shared by every plugin of a process."""

    def __init__(self) -> None:
        self.subscribers: list[Subscriber] = []

    @activity.defn(name=names.ALERT_ACTIVITY)
    async def deliver(self, message: dict[str, Any]) -> dict[str, Any]:
        outbox, info = Outbox.model_validate(message), activity.info()
        guard, unlogged = outbox.alerts[0].guard, outbox.unserved(LOG)
        for alert in unlogged:
            logger.log(logging.INFO if alert.kind == "report" else logging.WARNING, alert.text)
        outbox = outbox.serving(LOG, unlogged)

        concerned = (s for s in self.subscribers if guard == names.TASKS or guard in s.guards)
        sinks = list(dict.fromkeys(sink for each in concerned for sink in each.sinks))
        if not sinks and info.task_queue == names.ALERT_QUEUE and info.attempt <= _HAND_BACKS:
            problem = f"this worker has no sink for guard {guard!r}"
            raise ApplicationError(problem, category=ApplicationErrorCategory.BENIGN)
        if not sinks and info.task_queue != names.ALERT_QUEUE and await _anyone_has_sinks():
            return Round(served=outbox.served, is_for_others=True).to_wire()

        labels = [f"sink {at}" for at in range(len(sinks))]
        backlogs = map(outbox.unserved, labels)
        sent = await asyncio.gather(*map(_send_in_order, sinks, backlogs))
        for label, alerts in zip(labels, sent, strict=True):
            outbox = outbox.serving(label, alerts)
        whole = [each for each in outbox.alerts if set(labels) <= set(outbox.served[each.id])]
        return Round(served=outbox.serving(EVERYONE, whole).served).to_wire()

    @activity.defn(name=names.FORWARD_ACTIVITY)
    async def forward(self, message: dict[str, Any], identity: dict[str, Any]) -> None:
        route = Identity.model_validate(identity).but(key=None)
        for alert in Outbox.model_validate(message).alerts:
            await signal_with_start(activity.client(), route, names.GROUP_SIGNAL, alert.to_wire())


async def _anyone_has_sinks() -> bool:
    client = activity.client()
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=names.ALERT_QUEUE),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    try:
        queue = await client.workflow_service.describe_task_queue(request, timeout=RPC_TIMEOUT)
    except RPCError as error:
        return error.status is not RPCStatusCode.PERMISSION_DENIED
    return bool(queue.pollers)


async def _send_in_order(sink: Sink, alerts: list[Alert]) -> list[Alert]:
    """The alerts that the sink took. An end must not overtake its beginning."""
    last_start = time.monotonic() + _ROUND_SECONDS
    for at, alert in enumerate(alerts):
        if time.monotonic() > last_start:
            return alerts[:at]
        try:
            await _send(sink, alert)
        except Exception as error:
            logger.warning("Alert %s is not delivered yet: %s", alert.id, described(error))
            return alerts[:at]
    return alerts


async def _send(sink: Sink, alert: Alert) -> None:
    # An activity gets what Temporal would have given it: the alert as its annotated type.
    wanted = next(iter(annotations(sink)), Any)
    argument: Any = alert
    if wanted not in (Any, Alert):
        argument = alert.text if wanted is str else adapter(wanted).validate_python(alert.to_wire())
    async with asyncio.timeout(_DELIVERY_SECONDS + 1):
        result = await asyncio.to_thread(sink, argument)
        if inspect.isawaitable(result):
            await result
