"""Posts an alert to a URL, as JSON or in Slack's format."""

import html
import json
import urllib.error
import urllib.request
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from recloser.breakers.incidents import Alert

DELIVERY_SECONDS = 10.0
_SLACK_BLOCK = 2900


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with a GET that has no body, and the alert would seem delivered."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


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
            opener = urllib.request.build_opener(_NoRedirects)
            opener.open(request, timeout=DELIVERY_SECONDS).close()
        except urllib.error.HTTPError as error:
            raise ConnectionError(f"the webhook answered {error.code}") from None
        except Exception as error:
            raise ConnectionError(f"the webhook failed with {type(error).__name__}") from None


def _for_slack(alert: Alert) -> dict[str, Any]:
    # Plain-text blocks, so that a provider's words can neither link nor mention anyone.
    text = html.escape(alert.text, quote=False)
    pieces = [text[at : at + _SLACK_BLOCK] for at in range(0, len(text), _SLACK_BLOCK)][:40]
    blocks: list[dict[str, Any]] = [
        {"type": "section", "text": {"type": "plain_text", "text": piece}} for piece in pieces
    ]
    blocks.append({"type": "context", "elements": [{"type": "plain_text", "text": alert.id}]})
    return {"text": text[:_SLACK_BLOCK], "mrkdwn": False, "blocks": blocks}
