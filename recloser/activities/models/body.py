"""The bytes of a successful reply, read as JSON or as server-sent events, whichever they are."""

import codecs
import json
import math
import re
from typing import Any

from recloser.activities.models.completion import MAX_VALUE, Completion, Json, too_large
from recloser.activities.models.pricing.service import Service
from recloser.activities.models.protocols.table import read_event
from recloser.breakers.base.faults import Fault

MAX_BODY = 4_000_000  # a plain body, or a stream between two tokens
MAX_STREAM = 64_000_000  # each token travels in a few hundred bytes of framing
# A stream has clearly passed `max_tokens` only by a margin: some servers send a letter at a time,
# and some do not count reasoning against it.
_PIECES_A_TOKEN = 8
_SPARE_PIECES = 1_000
_REASONING_PIECES = 100_000

_FIELDS = ("data:", "event:", "id:", "retry:", ":")
_LINE_END = re.compile(r"\r\n|\r|\n")
_CARRIED_OUTPUT = re.compile(
    r"""["'](?:content|text|refusal|arguments|partial_json|tool_calls)["']\s*:\s*+"""
    r"""(?:"(?!")|'(?!')|\[?\s*\{\s*")|"type"\s*:\s*"tool_use"""
)
_CARRIED_ERROR = re.compile(r'"error"\s*:\s*[{"]')
_NOT_JSON = object()


class BodyReader:
    """Feed it bytes as they come, then `end()` it. Content types lie, so it goes by the bytes."""

    def __init__(self, max_tokens: float = math.inf) -> None:
        self.completion = Completion()
        self.service = Service()
        self.fault: Fault | None = None
        self.is_stream: bool | None = None
        self._max_tokens = max_tokens
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._unread: list[str] = []
        self._after_cr = False
        self._event_name = ""
        self._data: list[str] = []
        self._size = self._size_at_last_token = 0

    @property
    def progress(self) -> int:
        """Rises with each token. Of a plain body, every byte is progress."""
        return self._size if self.is_stream is False else self.completion.tokens

    @property
    def failed(self) -> bool:
        return self.fault is not None or self.completion.error is not None

    @property
    def finished(self) -> bool:
        """The model has said all that it will."""
        return self.completion.closed or bool(self.completion.finish)

    @property
    def settled(self) -> bool:
        """Nothing of use can follow, not even usage."""
        return self.completion.closed or (self.finished and self.completion.usage_is_final)

    def feed(self, chunk: bytes) -> None:
        tokens = self.completion.tokens
        self._size += len(chunk)
        self._take(self._decoder.decode(chunk))
        if self.completion.tokens > tokens:
            self._size_at_last_token = self._size
        if self.completion.size > MAX_VALUE:
            self.fault = too_large("The answer", MAX_VALUE)
        elif self._size - self._size_at_last_token > MAX_BODY:
            self.fault = too_large("The reply", MAX_BODY)
        elif self._size > MAX_STREAM:
            self.fault = too_large("The stream", MAX_STREAM)
        elif self.is_stream and self._has_overrun():
            complaint = f"The stream went on far past max_tokens ({self._max_tokens})"
            self.fault = Fault.of("reply_too_large", complaint)

    def _has_overrun(self) -> bool:
        said, most = self.completion, self._max_tokens * _PIECES_A_TOKEN + _SPARE_PIECES
        if said.tokens <= most:
            return False
        arguments = sum(1 + len(call.arguments) for call in said.calls)
        answer = len(said.text) + len(said.refusal) + arguments
        return answer > most or said.tokens > most + _REASONING_PIECES

    def end(self) -> None:
        if self.failed:
            return
        self._take(self._decoder.decode(b"", final=True))
        if self.is_stream:
            self._take("\n\n")
        else:
            self._plain("".join(self._unread))

    def _take(self, text: str) -> None:
        if self.is_stream is None:
            text = ("".join(self._unread) + text).lstrip("\ufeff \t\r\n")
            self._unread = []
            if text.startswith(_FIELDS):
                self.is_stream = True
            elif not any(name.startswith(text) for name in _FIELDS):
                self.is_stream = False
        if not self.is_stream:
            self._unread.append(text)
        elif text:
            rest = text.removeprefix("\n") if self._after_cr else text
            self._after_cr = text.endswith("\r")
            *lines, unfinished = _LINE_END.split(rest)
            for line in lines:
                whole, self._unread = "".join(self._unread) + line, []
                self._line(whole)
            self._unread.append(unfinished)

    def _plain(self, text: str) -> None:
        # Gateways end a plain reply as if it were a stream, or wrap it.
        document = _parse(text.rstrip().removesuffix("data: [DONE]")) if text else None
        match document:
            case [inner] | {"data": {"choices": [_, *_]} | {"stop_reason": str()} as inner}:
                document = inner
        if document in (None, {}, []):
            return
        if document is _NOT_JSON and text.startswith(("{", "[")):
            self.fault = Fault.of("malformed_reply", "The body is broken JSON")
        elif not (isinstance(document, dict) and self._read(document)):
            self.completion.error = text

    def _line(self, line: str) -> None:
        if self.failed or self.completion.closed:
            return
        name, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if not line:
            self._dispatch()
            self._event_name = ""
        elif name == "event":
            self._dispatch()
            self._event_name = value.strip()
        elif name == "error":  # as older llama.cpp servers report one
            self._event_name = name
            self._gather(value)
        elif name not in ("", "id", "retry"):
            # Proxies drop bare JSON, often an error, into the middle of a stream.
            self._gather(value if name == "data" else line)

    def _gather(self, data: str) -> None:
        # Some servers leave no blank line between events, so a whole one does not wait for it.
        event = _parse(data) if data.startswith("{") else _NOT_JSON
        if event is _NOT_JSON and data.strip() != "[DONE]":
            self._data.append(data)
        else:
            self._dispatch()
            self._event(data, event)

    def _dispatch(self) -> None:
        if self._data:
            data, self._data = "\n".join(self._data), []
            self._event(data, _parse(data))

    def _event(self, data: str, event: Any) -> None:
        if self.failed:
            return
        if data.strip() == "[DONE]":
            self.completion.closed = True
        elif self._event_name == "error":
            self.completion.fail(event if isinstance(event, dict) else data)
        elif isinstance(event, dict):
            self._read({"type": self._event_name, **event})
        elif _CARRIED_OUTPUT.search(data):
            self.fault = Fault.of("stream_cut", "A broken event lost part of the answer")
        elif _CARRIED_ERROR.search(data):
            self.completion.fail(data)

    def _read(self, event: Json) -> bool:
        self.service.note(event)
        return read_event(event, self.completion)


def _parse(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return _NOT_JSON
