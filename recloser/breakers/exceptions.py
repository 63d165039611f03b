"""Classes an exception by what it carries, without importing the library that raised it."""

import errno
import re
import traceback
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from recloser.breakers.classifier import classify_reply
from recloser.breakers.faults import ENDS_THE_CALL, FailureClass, Fault
from recloser.breakers.text import brief

# For an exception without an error status: the first row to match a name among its classes wins.
_CLASS_NAMES = {
    "content_filter": "ContentFilter(FinishReason)?Error|ContentPolicyViolationError",
    "cut_off": "LengthFinishReasonError|OutputTokenLimitExceeded|IncompleteToolCall",
    "context_length": r"\w*ContextWindowExceededError",
    "no_credit": "ModelQuotaExceededError",
    "throttled": r"\w*RateLimit(Exceeded)?Error|ConcurrencyLimitExceeded",
    "overloaded": "ModelUnavailableError",
    "bad_key": "ModelAuthenticationError",
    "missing_key": "(No|Partial)?CredentialsError",
    "model_not_found": "ModelNotFoundError",
    "bad_request": "ModelRequestRejectedError|UsageLimitExceeded",
    "null_output": "ModelEmptyResponseError",
    "bad_tool_call": "ToolRetriesExceeded",
    "malformed_reply": "APIResponseValidationError|ModelInvalidResponseError|DecodingError"
    "|ContentDecodingError|ContentTypeError",
    "schema_invalid": "UnexpectedModelBehavior",
    "timeout": r"\w*Timeout(Error|Exception)?|DeadlineExceeded",
    "wrong_endpoint": "UnsupportedProtocol|TooManyRedirects",
    "stream_cut": "IncompleteRead(Error)?|ChunkedEncodingError|ClientPayloadError",
    "connection": r"\w*Connection(Closed)?Error|NetworkError|RemoteProtocolError|ProxyError"
    "|SSLError|BadStatusLine|gaierror",
    "server_error": "ModelServerError|RetryableError|ModelAPIError",
}
_NO_NETWORK = {errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH}
_HTTP_CLIENTS = {"openai", "anthropic", "httpx", "httpx2", "requests", "aiohttp"}
# These libraries have no class for a missing key: they raise a general one, before any request.
_KEY_CHECKS = {
    "openai": ("OpenAIError", "Missing credentials|The api_key client option"),
    "anthropic": ("TypeError", "Could not resolve authentication"),
    "pydantic_ai": ("UserError", r"Set the `\w+_API_KEY`"),
    "litellm": ("AuthenticationError", r"Missing \w+ API Key - "),
}
# Raised while another exception was being handled, one of these is a bug in the handler.
_BUGS = (LookupError, TypeError, AttributeError, NameError, AssertionError, ArithmeticError)
_MOST_EXCEPTIONS = 50


def classify_exception(error: BaseException, *, now: float, prompt: str = "") -> Fault:
    """The fault behind an exception, or `unclassified`. Its text alone never classes it."""
    return _Search(now, prompt).fault(error) or _described("unclassified", error)


class _Search:
    """One walk through an exception's causes and members, which may form a cycle."""

    def __init__(self, now: float, prompt: str) -> None:
        self._now, self._prompt = now, prompt
        self._seen: set[int] = set()

    def fault(self, error: BaseException | None) -> Fault | None:
        if error is None or id(error) in self._seen or len(self._seen) >= _MOST_EXCEPTIONS:
            return None
        self._seen.add(id(error))
        if isinstance(error, BaseExceptionGroup):
            return self._of_group(error)
        if "ApplicationError" in _class_names(error) and _get(error, "non_retryable") is not None:
            return self._of_application_error(error)
        if _is_missing_key(error):
            return _described("missing_key", error)
        # LiteLLM rewrites statuses and messages, so the exception that it wrapped knows better.
        if _library(type(error).__module__) == "litellm":
            return self.fault(_cause(error)) or self._own(error)
        return self._own(error) or self.fault(_cause(error))

    def _own(self, error: BaseException) -> Fault | None:
        status, body = _status(error) or 200, _body(error)
        if status < 300:
            # An SDK keeps the `error` of a 200 as an extra field of the completion.
            if inner := _get(error, "body", "error"):
                body = {"error": inner}
            elif reason := _reason_by_kind(error):
                return _described(reason, error)
            # The SDKs raise their base class for an error event in a stream.
            elif not (body and "APIError" in _class_names(error)):
                return None
        body = body or _get(error, "message") or brief(error, 2000)
        return classify_reply(status, _headers(error), body, now=self._now, prompt=self._prompt)

    def _of_application_error(self, error: BaseException) -> Fault:
        if _get(error, "non_retryable"):
            return _described("non_retryable", error)
        fault = self.fault(_cause(error))
        if fault is None or fault.reason == "unclassified":
            fault = _described("application_error", error)
        delay = _get(error, "next_retry_delay")
        if not isinstance(delay, timedelta) or fault.failure_class is FailureClass.FUNDAMENTAL:
            return fault
        return fault.but(retry_after=max(delay.total_seconds(), fault.retry_after or 0.0))

    def _of_group(self, group: BaseExceptionGroup[BaseException]) -> Fault | None:
        faults = [
            self.fault(member) or _described("unclassified", member)
            for member in group.exceptions[:10]
            if id(member) not in self._seen
        ]
        return min(faults, key=_precedence, default=None)


def _precedence(fault: Fault) -> tuple[bool, ...]:
    """A refusal or a bug must not be hidden, and only a unanimous group opens a breaker at once."""
    return (
        fault.reason not in ENDS_THE_CALL,
        fault.reason != "unclassified",
        fault.failure_class is not FailureClass.TRANSIENT,
        fault.failure_class is FailureClass.PERSISTENT,
    )


def _reason_by_kind(error: BaseException) -> str | None:
    names = _class_names(error)
    for reason, pattern in _CLASS_NAMES.items():
        if any(re.fullmatch(pattern, name) for name in names):
            return reason
    if isinstance(error, OSError) and isinstance(error.errno, int) and error.errno in _NO_NETWORK:
        return "connection"
    if "JSONDecodeError" in names and _HTTP_CLIENTS.intersection(_libraries_passed(error)):
        return "malformed_reply"
    return None


def _is_missing_key(error: BaseException) -> bool:
    """Known by the library that raised it, its class and its opening words, all together."""
    raiser = ["", *_libraries_passed(error)][-1]
    if raiser not in _KEY_CHECKS:
        return False
    kinds, opening = _KEY_CHECKS[raiser]
    is_that_kind = re.fullmatch(kinds, type(error).__name__)
    return bool(is_that_kind and re.match(rf'(?:litellm\.\w+: |")?(?:{opening})', brief(error)))


def _cause(error: BaseException) -> BaseException | None:
    if error.__cause__ is not None:
        return error.__cause__
    if isinstance(reason := _get(error, "reason"), BaseException):  # urllib
        return reason
    is_hidden = error.__suppress_context__ and _library(type(error).__module__) != "litellm"
    return None if is_hidden or isinstance(error, _BUGS) else error.__context__


def _status(error: BaseException) -> int | None:
    paths = ["status_code", "response.status_code", "response.ResponseMetadata.HTTPStatusCode"]
    # These names are too common to mean HTTP by themselves.
    if any(_get(error, sign) is not None for sign in ("headers", "response", "details", "body")):
        paths += ["status", "code", "response.status"]
    statuses = (_get(error, *path.split(".")) for path in paths)
    return next((int(s) for s in statuses if isinstance(s, int) and 200 <= s < 600), None)


def _headers(error: BaseException) -> dict[str, str]:
    headers: dict[str, str] = {}
    for source in (
        _get(error, "response", "ResponseMetadata", "HTTPHeaders"),
        _get(error, "response", "headers"),
        _get(error, "litellm_response_headers"),
        _get(error, "headers"),
    ):
        headers.update(_call(source, "items") or ())
    return headers


def _body(error: BaseException) -> object:
    bodies = (
        # Not `content`, which would start to download a streamed response.
        _get(error, "response", "_content"),
        _get(error, "body"),
        _get(error, "response", "Error"),
        _get(error, "details"),
        _buffered(_get(error, "fp")),
    )
    return next((b for b in bodies if isinstance(b, bytes | str | dict | list) and b), None)


def _buffered(file: object) -> object:
    """urllib leaves the body unread. A peek does not consume it, and must not hang the worker."""
    connection = _get(file, "fp", "raw", "_sock")
    if connection is None:
        return _call(file, "getvalue")
    timeout = _call(connection, "gettimeout")
    _call(connection, "settimeout", 0.1)
    body = _call(file, "peek")
    _call(connection, "settimeout", timeout)
    return body


def _get(value: object, *path: str) -> Any:
    """An attribute or key of a stranger's object, whose properties may raise anything."""
    try:
        for name in path:
            value = value.get(name) if isinstance(value, dict) else getattr(value, name)
    except Exception:
        return None
    return value


def _call(value: object, method: str, *args: object) -> Any:
    try:
        return getattr(value, method)(*args)
    except Exception:
        return None


def _class_names(error: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(error).__mro__}


def _library(module: object) -> str:
    return str(module).partition(".")[0]


def _libraries_passed(error: BaseException) -> Iterator[str]:
    for frame, _ in traceback.walk_tb(error.__traceback__):
        yield _library(frame.f_globals.get("__name__"))


def _described(reason: str, error: BaseException) -> Fault:
    name, text = type(error).__name__, brief(error)
    return Fault.of(reason, brief(f"{name}: {text}" if text else name))
