"""Classes an exception by what it carries."""

from recloser.breakers.classifier import classify_reply
from recloser.breakers.faults import Fault
from recloser.breakers.text import brief


def classify_exception(error: BaseException, *, now: float, prompt: str = "") -> Fault:
    """The fault behind an exception."""
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    message = brief(f"{type(error).__name__}: {brief(error)}")
    if isinstance(status := getattr(error, "status_code", None), int):
        headers = getattr(getattr(error, "response", None), "headers", {})
        return classify_reply(status, headers, getattr(error, "body", ""), now=now, prompt=prompt)
    if "ApplicationError" in names:
        final = getattr(error, "non_retryable", False)
        return Fault.of("non_retryable" if final else "application_error", message)
    if "Timeout" in names:
        return Fault.of("timeout", message)
    return Fault.of("connection" if "Connect" in names else "unclassified", message)
