"""Delivers alerts: to the log always, and to the user's webhooks and activities."""

import asyncio
import html
import inspect
import json
import logging
import urllib.error
import urllib.request
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias
from urllib.parse import urlsplit

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from recloser.activities.remote import signal_with_start
from recloser.breakers import names
from recloser.breakers.incidents import Alert
from recloser.breakers.spec import adapter, annotations, described
from recloser.breakers.status import Identity

logger = logging.getLogger("recloser.alerts")

_DELIVERY_SECONDS = 10.0
# How often an alert is handed back, for a worker that knows its guard to take.
_HAND_BACKS = 6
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
    async def deliver(self, message: dict[str, Any]) -> None:
        alert, info = Alert.model_validate(message), activity.info()
        is_general = alert.guard == names.TASKS
        concerned = [each for each in self.subscribers if is_general or alert.guard in each.guards]
        if not concerned and info.attempt <= _HAND_BACKS:
            raise _try_again(f"this worker does not serve guard {alert.guard!r}")

        # A retry leaves out the sinks that have had it.
        done = set(info.heartbeat_details)
        if "log" not in done:
            logger.log(logging.INFO if alert.kind == "report" else logging.WARNING, alert.text)
        sinks = dict.fromkeys(sink for each in concerned for sink in each.sinks)
        waiting = {f"sink {at}": sink for at, sink in enumerate(sinks) if f"sink {at}" not in done}
        results = await asyncio.gather(
            *(_send(sink, alert) for sink in waiting.values()), return_exceptions=True
        )
        errors = {name: error for name, error in zip(waiting, results, strict=True) if error}
        if errors:
            activity.heartbeat("log", *done, *(waiting.keys() - errors.keys()))
            problem = "; ".join(described(error) for error in errors.values())
            logger.warning("Alert %s is not delivered yet: %s", alert.id, problem)
            raise _try_again(problem)

    @activity.defn(name=names.FORWARD_ACTIVITY)
    async def forward(self, identity: dict[str, Any], message: dict[str, Any]) -> None:
        """Pass a key's alert to its route's breaker, which groups them."""
        route = Identity.model_validate(identity).but(key=None)
        await signal_with_start(activity.client(), route, names.GROUP_SIGNAL, message)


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


def _try_again(message: str) -> ApplicationError:
    return ApplicationError(message, category=ApplicationErrorCategory.BENIGN)
