"""Posts an alert to a URL, as JSON or in Slack's format."""

import json
import urllib.error
import urllib.request
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from recloser.activities.alerts.slack import slack_message
from recloser.breakers.circuit.alerts.incidents import Alert

DELIVERY_SECONDS = 10.0


@dataclass(frozen=True)
class Webhook:
    """Posts each alert as JSON. A Slack URL gets Slack's format, unless `format` says otherwise."""

    url: str = field(repr=False)  # it is a secret
    format: Literal["json", "slack"] | None = None

    def __post_init__(self) -> None:
        if not _is_usable(self.url):
            raise ValueError("an alert webhook needs an http or https URL, with no user name in it")
        if self.format not in (None, "json", "slack"):
            raise ValueError(f'a webhook\'s format is "json" or "slack", not {self.format!r}')

    def __call__(self, alert: Alert) -> None:
        is_slack = urlsplit(self.url).hostname == "hooks.slack.com"
        as_slack = self.format == "slack" or (self.format is None and is_slack)
        request = urllib.request.Request(
            self.url,
            json.dumps(slack_message(alert) if as_slack else alert.to_wire()).encode(),
            {"Content-Type": "application/json", "Idempotency-Key": alert.id},
        )
        # Unlike httpx, urllib does not log the URL. Its errors may quote it, so they are replaced.
        try:
            _opener().open(request, timeout=DELIVERY_SECONDS).close()
        except urllib.error.HTTPError as error:
            raise ConnectionError(f"the webhook answered {error.code}") from None
        except Exception as error:
            raise ConnectionError(f"the webhook failed with {type(error).__name__}") from None


def _is_usable(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:  # its words may quote the URL
        return False
    return parts.scheme in ("http", "https") and has_address and not parts.username


def _opener() -> urllib.request.OpenerDirector:
    """Follows no redirect: urllib would drop the body, and the alert would seem delivered."""
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler())
    opener.add_handler(urllib.request.HTTPErrorProcessor())
    opener.add_handler(urllib.request.HTTPDefaultErrorHandler())
    return opener
