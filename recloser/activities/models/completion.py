"""What a model said, gathered from a whole reply or a stream's events, in either protocol.

Servers bend both protocols, so no field is trusted to be present or to have its proper type.
"""

import json
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]

_REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details", "thinking")
# What keeping one more tool call costs, so that endless empty ones reach the size limit too.
_SIZE_OF_A_CALL = 100


@dataclass
class Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class Completion:
    def __init__(self) -> None:
        self.text: list[str] = []
        self.refusal: list[str] = []
        self.calls: list[Call] = []
        self.finish = ""
        self.native_finish = ""  # the upstream's own word, from a gateway
        self.model = ""
        self.usage: Json = {}
        self.error: str | None = None  # a body for the classifier
        self.tokens = 0  # pieces of output so far, reasoning included
        self.size = 0
        self.closed = False  # the end marker came
        self.is_whole = False  # it came as a message, not as deltas
        self.is_damaged = False  # something else stood where text belongs
        self._tokens_at_usage = -1
        self._open_calls: dict[int | None, Call] = {}

    @property
    def usage_is_final(self) -> bool:
        return self._tokens_at_usage == self.tokens

    def take(self, event: Json) -> bool:
        """Add a reply or an event. False if it belongs to neither protocol."""
        known = True
        match event.get("type"):
            case "message_start":
                message = as_object(event.get("message"))
                self._note(message)
                self.usage.pop("output_tokens", None)  # a placeholder, until message_delta
                self._tokens_at_usage = -1
            case "content_block_start":
                self._content([event.get("content_block")], _index(event))
            case "content_block_delta":
                self._block_delta(as_object(event.get("delta")), _index(event))
            case "message_delta":
                self._stop(as_object(event.get("delta")))
            case "message_stop":
                self.closed = True
            case _ if "choices" not in event and event.keys() & {"stop_reason", "role"}:
                self.is_whole = True
                self._content(event.get("content"))
                self._stop(event)
            case _:
                choices = event.get("choices")
                known = "choices" in event or "usage" in event
                known |= event.get("object") == "chat.completion"
                if isinstance(choices, list) and choices:
                    self._choice(as_object(choices[0]))
        self._note(event)
        self._note(as_object(event.get("x_groq")))
        if _is_error(event):
            self.fail(event)
        return known or self.error is not None

    def fail(self, error: Json | str) -> None:
        """Keep the error alone: the model's words beside it must not sway the classifier."""
        if isinstance(error, str):
            error = {"error": {"message": error}}
        elif "base_resp" in error:
            status = as_object(error["base_resp"])
            error = {"error": error.get("error") or {"message": status.get("status_msg")}}
        elif error.get("error"):
            error = {
                key: value for key, value in error.items() if key not in ("choices", "content")
            }
        else:
            error = {"error": error}
        self.error = self.error or _dumps(error)

    def _note(self, source: Json) -> None:
        self.model = _string(source.get("model")) or self.model
        usage = as_object(source.get("usage"))
        if any(count for count in usage.values() if not isinstance(count, dict)):
            # Anthropic's closing usage may hold only what has changed since the opening one.
            kept = self.usage if source.get("type") == "message_delta" else {}
            self.usage = kept | {key: value for key, value in usage.items() if value}
            self._tokens_at_usage = self.tokens

    def _stop(self, source: Json) -> None:
        self.finish = _string(source.get("stop_reason")) or self.finish
        if self.finish == "refusal":
            self._add(self.refusal, as_object(source.get("stop_details")).get("explanation"))

    def _choice(self, choice: Json) -> None:
        message = as_object(choice.get("delta"))
        is_whole = not message and bool(as_object(choice.get("message")))
        if is_whole:
            message, self.is_whole = choice["message"], True
            # Where a stream ends by repeating its whole message, that replaces the pieces.
            content = _string(message.get("content"))
            if len(content) >= len(self.text) and content.startswith("".join(self.text)):
                self.text = []
            self.calls = [] if message.get("tool_calls") else self.calls
        self._content(message.get("content") if message else choice.get("text"))
        self._add(self.refusal, message.get("refusal"))
        self.tokens += any(message.get(name) for name in _REASONING_FIELDS)
        calls = message.get("tool_calls")
        if not calls and message.get("function_call"):
            calls = [{"index": 0, "function": message["function_call"]}]
        for call in calls if isinstance(calls, list) else [calls] if calls else []:
            self._function(as_object(call), is_whole)
        self.finish = _string(choice.get("finish_reason")) or self.finish
        self.native_finish = _string(choice.get("native_finish_reason")) or self.native_finish
        self._note(choice)
        for holder in (choice, message):
            if _is_error(holder):
                self.fail({"error": holder.get("error")})

    def _function(self, piece: Json, is_whole: bool) -> None:
        function = as_object(piece.get("function"))
        id_, name, index = _string(piece.get("id")), _string(function.get("name")), _index(piece)
        call = self._open_calls.get(index)
        # Some servers number every call 0, or none: then only a new id or name parts them.
        is_next = call and name and call.name and (id_ != call.id if id_ else index is None)
        if call is None or is_whole or is_next:
            call = self._open(index, id_, name)
        call.id, call.name = call.id or id_, call.name or name
        self._arguments(call, function.get("arguments"))

    def _content(self, content: Any, index: int | None = None) -> None:
        for part in content if isinstance(content, list) else [content]:
            if not isinstance(part, dict):
                self._add(self.text, part)
            elif part.get("type") in ("text", "output_text", None) and not part.get("thought"):
                self._add(self.text, part.get("text"))
            elif part.get("type") == "refusal":
                self._add(self.refusal, part.get("refusal"))
            elif part.get("type") == "tool_use":
                call = self._open(index, _string(part.get("id")), _string(part.get("name")))
                self._arguments(call, None if part.get("input") == {} else part.get("input"))
            else:
                self.tokens += any(part.get(name) for name in ("thinking", "text", "data"))

    def _block_delta(self, delta: Json, index: int | None) -> None:
        self._add(self.text, delta.get("text"))
        if index in self._open_calls:
            self._arguments(self._open_calls[index], delta.get("partial_json"))
        self.tokens += any(delta.get(name) for name in ("thinking", "signature", "partial_json"))

    def _open(self, index: int | None, id_: str, name: str) -> Call:
        call = self._open_calls[index] = Call(id_, name)
        self.calls.append(call)
        self.tokens += 1
        self.size += _SIZE_OF_A_CALL + len(id_) + len(name)
        return call

    def _arguments(self, call: Call, given: Any) -> None:
        if given is not None:
            self._add(call.arguments, given if isinstance(given, str) else _dumps(given))

    def _add(self, pieces: list[str], piece: Any) -> None:
        if isinstance(piece, str) and piece:
            pieces.append(piece)
            self.tokens += 1
            self.size += len(piece)
        elif piece not in (None, "") and pieces is self.text:
            self.is_damaged = True


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _index(source: Json) -> int | None:
    index = source.get("index")
    return index if isinstance(index, int) else None


def _dumps(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return "nested too deeply"


def _is_error(source: Json) -> bool:
    error = source.get("error")
    return bool(
        (any(error.values()) if isinstance(error, dict) else error)
        or "error" in (source.get("type"), source.get("object"))
        or as_object(source.get("base_resp")).get("status_code")  # MiniMax
    )
