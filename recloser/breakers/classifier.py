"""Classes a provider's error reply."""

from collections.abc import Mapping

from recloser.breakers.faults import Fault
from recloser.breakers.text import brief

_STATUSES = {
    401: "bad_key",
    402: "no_credit",
    403: "forbidden",
    404: "model_not_found",
    408: "timeout",
    413: "context_length",
    429: "throttled",
    503: "overloaded",
    529: "overloaded",
}


def classify_reply(
    status: int, headers: Mapping[str, str], body: object, *, now: float, prompt: str = ""
) -> Fault:
    """The fault of a reply that is known to be an error."""
    message = brief(body)
    if "insufficient_quota" in message or "balance" in message:
        return Fault.of("no_credit", message)
    if "context" in message:
        return Fault.of("context_length", message)
    wait = headers.get("retry-after", "")
    reason = _STATUSES.get(status, "bad_request" if 400 <= status < 500 else "server_error")
    return Fault.of(reason, message, float(wait) if wait.isdecimal() else None)


def refuses_parameter(status: int, body: object, *names: str) -> bool:
    """Whether the error says that one of these request parameters is not accepted."""
    return status in (400, 422) and any(name in brief(body, 2000) for name in names)
