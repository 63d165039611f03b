"""What a scripted Provider can do with a request, in the protocol and form that it asks for."""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias
from uuid import uuid4

Json: TypeAlias = dict[str, Any]
# After the last byte: end the reply properly, reset the connection, or keep it open.
Ending: TypeAlias = Literal["end", "reset", "silence"]


@dataclass(frozen=True)
class Request:
    """A request that the provider received. Header names are in lower case."""

    path: str
    headers: Mapping[str, str]
    body: Json
    at: float

    @property
    def model(self) -> str:
        return str(self.body.get("model", ""))

    @property
    def protocol(self) -> Literal["openai", "anthropic"]:
        return "anthropic" if self.path.partition("?")[0].endswith("/messages") else "openai"

    @property
    def text(self) -> str:
        """The text of the last user message."""
        said = [m["content"] for m in self.body.get("messages", ()) if m.get("role") == "user"]
        content = said[-1] if said else ""
        if isinstance(content, str):
            return content
        return "\n\n".join(part["text"] for part in content if "text" in part)


@dataclass(frozen=True)
class Response:
    """What goes on the wire. A number among a body's pieces is a pause, in seconds."""

    status: int | None  # None: not even a status line
    body: bytes | Iterable[bytes | float] = b""
    headers: Mapping[str, str] = field(default_factory=dict)
    delay: float = 0.0
    then: Ending = "end"


Behaviour: TypeAlias = Callable[[Request], Response]

_JSON = {"content-type": "application/json"}
_EVENTS = {"content-type": "text/event-stream"}
_STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "content_filter": "refusal",
}
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def answer(
    text: str = "",
    *,
    tool_calls: Sequence[tuple[str, Json | str]] = (),
    usage: tuple[int, int] | Literal["counted"] | None = "counted",
    delay: float = 0.0,
    pace: float = 0.0,
    finish: str | None = None,
    model: str | None = None,
) -> Behaviour:
    """A completion; with no text and no tool calls, a billed but empty one.

    `tool_calls` are (name, arguments). `usage` is (input, output) tokens, or None to send none.
    `delay` passes before the reply begins, and `pace` before each event of a stream.
    """

    def respond(request: Request) -> Response:
        turn = _Turn(request, text, tool_calls, usage, finish, model)
        if not request.body.get("stream"):
            return Response(200, json.dumps(turn.whole()).encode(), _JSON, delay)
        pieces = [*turn.content(), *turn.ending()]
        paced = [step for piece in pieces for step in (pace, piece)]
        return replace(events(*paced)(request), delay=delay)

    return respond


def error(
    status: int,
    message: str = "",
    *,
    code: str | None = None,
    headers: Mapping[str, str] | None = None,
    delay: float = 0.0,
) -> Behaviour:
    """An error reply, in the protocol's own envelope."""
    kind = _ERROR_TYPES.get(status, "invalid_request_error" if 400 <= status < 500 else "api_error")

    def respond(request: Request) -> Response:
        detail = {"type": kind, "message": message or f"Error {status}", "code": code}
        envelope = {"type": "error"} if request.protocol == "anthropic" else {}
        body = json.dumps({**envelope, "error": detail}).encode()
        return Response(status, body, {**_JSON, **(headers or {})}, delay)

    return respond


def raw(
    status: int,
    body: str | bytes | Iterable[bytes | float],
    headers: Mapping[str, str] | None = None,
    *,
    then: Ending = "end",
) -> Behaviour:
    """Exactly this reply. A body of pieces is sent piece by piece, and may be endless."""
    content = body.encode() if isinstance(body, str) else body
    return lambda _: Response(status, content, _JSON if headers is None else headers, then=then)


def silence() -> Behaviour:
    """No reply, for as long as the client waits."""
    return lambda _: Response(None, then="silence")


def reset() -> Behaviour:
    """A reset connection."""
    return lambda _: Response(None, then="reset")


def events(*items: Json | str | bytes | float, then: Ending = "end") -> Behaviour:
    """A stream of exactly these: a dict or a str is an event's data, bytes go as they are."""
    return raw(200, [_framed(item) for item in items], _EVENTS, then=then)


def broken(text: str = "", *, then: Ending | Behaviour = "end") -> Behaviour:
    """An answer that gets as far as `text` and never finishes.

    In a stream, `then` may be an `error(...)`, which arrives as the last event.
    """

    def respond(request: Request) -> Response:
        turn = _Turn(request, text, (), None, None, None)
        streamed = request.body.get("stream")
        if not isinstance(then, str):
            last = then(request)
            if not streamed or not isinstance(last.body, bytes):
                return last
            return events(*turn.content(), json.loads(last.body))(request)
        if streamed:
            return events(*turn.content(), then=then)(request)
        whole = json.dumps(turn.whole()).encode()
        return Response(200, [whole[: len(whole) // 2]], _JSON, then=then)

    return respond


def _framed(item: Json | str | bytes | float) -> bytes | float:
    if isinstance(item, dict):
        name = f"event: {item['type']}\n" if "type" in item else ""
        return f"{name}data: {json.dumps(item)}\n\n".encode()
    return f"data: {item}\n\n".encode() if isinstance(item, str) else item


class _Turn:
    """One completion, written out whole or as events."""

    def __init__(
        self,
        request: Request,
        text: str,
        tool_calls: Sequence[tuple[str, Json | str]],
        usage: tuple[int, int] | Literal["counted"] | None,
        finish: str | None,
        model: str | None,
    ) -> None:
        self.anthropic = request.protocol == "anthropic"
        self.text = text
        self.calls = [
            (
                f"call_{uuid4().hex[:12]}",
                name,
                given if isinstance(given, str) else json.dumps(given),
            )
            for name, given in tool_calls
        ]
        self.finish = finish or ("tool_calls" if tool_calls else "stop")
        self.head: Json = {"id": f"reply_{uuid4().hex[:12]}", "model": model or request.model}
        if usage == "counted":
            asked = json.dumps([request.body.get(key) for key in ("system", "messages", "tools")])
            said = text + "".join(arguments for _, _, arguments in self.calls)
            usage = (len(asked) // 4, len(said) // 4 + 1)
        self.usage: Json = {}
        if usage and self.anthropic:
            self.usage = {"usage": {"input_tokens": usage[0], "output_tokens": usage[1]}}
        elif usage and (not request.body.get("stream") or request.body.get("stream_options")):
            counts = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
            self.usage = {"usage": {**counts, "total_tokens": sum(usage)}}
        if self.anthropic:
            self.finish = _STOP_REASONS.get(self.finish, self.finish)
            self.head |= {"type": "message", "role": "assistant"}
        else:
            self.head |= {"object": "chat.completion", "created": int(time.time())}

    def whole(self) -> Json:
        if self.anthropic:
            blocks: list[Json] = [{"type": "text", "text": self.text}] if self.text else []
            for id_, name, arguments in self.calls:
                blocks.append(
                    {"type": "tool_use", "id": id_, "name": name, "input": _parsed(arguments)}
                )
            return {**self.head, "content": blocks, "stop_reason": self.finish, **self.usage}
        message: Json = {"role": "assistant", "content": self.text}
        if self.calls:
            message["tool_calls"] = [_function(*call) for call in self.calls]
        choice = {"index": 0, "message": message, "finish_reason": self.finish}
        return {**self.head, "choices": [choice], **self.usage}

    def content(self) -> Iterator[Json]:
        if self.anthropic:
            yield {"type": "message_start", "message": {**self.head, "content": [], **self.usage}}
            if self.text:
                yield from _block(0, {"type": "text", "text": ""}, "text_delta", "text", self.text)
            for index, (id_, name, arguments) in enumerate(self.calls, bool(self.text)):
                start = {"type": "tool_use", "id": id_, "name": name, "input": {}}
                yield from _block(index, start, "input_json_delta", "partial_json", arguments)
            return
        yield self._chunk({"role": "assistant", "content": ""})
        for word in _words(self.text):
            yield self._chunk({"content": word})
        for index, (id_, name, arguments) in enumerate(self.calls):
            yield self._chunk({"tool_calls": [{"index": index, **_function(id_, name, "")}]})
            for word in _words(arguments):
                more = {"index": index, "function": {"arguments": word}}
                yield self._chunk({"tool_calls": [more]})

    def ending(self) -> Iterator[Json | str]:
        if self.anthropic:
            yield {"type": "message_delta", "delta": {"stop_reason": self.finish}, **self.usage}
            yield {"type": "message_stop"}
            return
        yield self._chunk({}, self.finish)
        if self.usage:
            yield {**self._chunk({}), "choices": [], **self.usage}
        yield "[DONE]"

    def _chunk(self, delta: Json, finish: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {**self.head, "object": "chat.completion.chunk", "choices": [choice]}


def _block(index: int, start: Json, kind: str, key: str, text: str) -> Iterator[Json]:
    yield {"type": "content_block_start", "index": index, "content_block": start}
    for word in _words(text):
        yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: word}}
    yield {"type": "content_block_stop", "index": index}


def _function(id_: str, name: str, arguments: str) -> Json:
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


def _words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)
