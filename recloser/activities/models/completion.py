"""What a model said, gathered from a whole reply or a stream's events, in any protocol.

Servers bend the protocols, so no field is trusted to be present or to have its proper type.
"""

import json
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from recloser.breakers.base.faults import Fault
from recloser.breakers.judging.outputs.lenient_json import MAX_DEPTH

Json: TypeAlias = dict[str, Any]

TEXT, CALL = "text", "call"
MAX_VALUE = 1_500_000  # leaves room for receipts in Temporal's 2 MB payload
# What keeping one more tool call costs, so that endless empty ones reach the size limit too.
_SIZE_OF_A_CALL = 100


@dataclass
class Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    kept: Json = field(default_factory=dict)  # what the provider wants back on this call


class TooDeep(ValueError):
    """What is kept is nested so deeply that a workflow could not read it back."""


class Pieces(list[str]):
    """Streamed text among what is kept, which is joined once it has all come."""


class Completion:
    def __init__(self) -> None:
        self.text: list[str] = []
        self.refusal: list[str] = []
        self.calls: list[Call] = []
        self.kept: Json = {}  # the reasoning that the provider wants back, under its own names
        # Blocks or items in their order, where a TEXT or a CALL holds the place of the reply's own.
        self.outline: dict[int | None, Json] = {}
        self.items: dict[str, Json] = {}  # those that a Responses stream has finished
        self.is_thinking = False  # reasoning has begun that may show nothing until it ends
        self.finish = ""
        self.native_finish = ""  # the upstream's own word, from a gateway
        self.model = ""
        self.usage: Json = {}
        self.counts_no_tokens = False  # the usage is there, and all zeros
        self.error: str | None = None  # a body for the classifier
        self.tokens = 0  # pieces of output so far, reasoning included
        self.size = 0
        self.closed = False  # the end marker came
        self.is_whole = False  # it came as a message, not as deltas
        self.is_damaged = False  # something else stood where text belongs
        self._tokens_at_usage = -1
        self.open_calls: dict[int | None, Call] = {}

    @property
    def usage_is_final(self) -> bool:
        return self._tokens_at_usage == self.tokens

    @staticmethod
    def is_error(source: Json) -> bool:
        error = source.get("error")
        return bool(
            (any(error.values()) if isinstance(error, dict) else error)
            or "error" in (source.get("type"), source.get("object"))
            or as_object(source.get("base_resp")).get("status_code")  # MiniMax
        )

    def fail(self, error: Json | str) -> None:
        """Keep the error alone: the model's words beside it must not sway the classifier."""
        if isinstance(error, str):
            error = {"error": {"message": error}}
        elif "base_resp" in error:
            status = as_object(error["base_resp"])
            error = {"error": error.get("error") or {"message": status.get("status_msg")}}
        elif error.get("error"):
            error = {k: v for k, v in error.items() if k not in ("choices", "content")}
        else:
            error = {"error": error}
        self.error = self.error or _dumps(error)

    def note(self, source: Json, *, is_update: bool = False, is_final: bool = True) -> None:
        """Keep the model's name and the usage, where `source` gives them."""
        self.model = as_text(source.get("model")) or self.model
        usage = as_object(source.get("usage"))
        if any(count for count in usage.values() if not isinstance(count, dict)):
            self.usage = (self.usage if is_update else {}) | {k: v for k, v in usage.items() if v}
            self._tokens_at_usage = self.tokens if is_final else -1
        if usage:
            self.counts_no_tokens = not self.usage

    def add_content(self, content: Any, index: int | None = None) -> None:
        """Text, or typed parts. Gateways pass one protocol's parts on inside another."""
        for part in content if isinstance(content, list) else [content]:
            if not isinstance(part, dict):
                self.add(self.text, part)
            elif part.get("type") in ("text", "output_text", None) and not part.get("thought"):
                self.add(self.text, part.get("text"))
            elif part.get("type") == "refusal":
                self.add(self.refusal, part.get("refusal"))
            elif part.get("type") == "tool_use":
                call = self.open_call(index, as_text(part.get("id")), as_text(part.get("name")))
                self.add_arguments(call, None if part.get("input") == {} else part.get("input"))
            else:
                self.tokens += any(part.get(name) for name in ("thinking", "text", "data"))

    def catch_up(self, whole: str) -> bool:
        """Take a text that a stream repeats whole. False if it does not begin with the pieces."""
        if len(whole) < len(self.text) or not whole.startswith(so_far := "".join(self.text)):
            return False
        self.add(self.text, whole[len(so_far) :])
        return True

    def keep(self, holder: Json, name: str, piece: Any) -> None:
        """Add a piece of reasoning, or of its signature, to `holder[name]`."""
        if isinstance(piece, str):
            if not isinstance(holder.get(name), Pieces):
                holder[name] = Pieces(filter(None, [as_text(holder.get(name))]))
            self.add(holder[name], piece)

    def weigh(self, kept: Json) -> Json:
        """Count something that is kept whole towards the size limit."""
        self.size += _SIZE_OF_A_CALL + len(_dumps(kept))
        return kept

    def state(self) -> Json:
        """All that the provider wants back with this turn, as plain data. Raises TooDeep."""
        calls = [call.kept for call in self.calls]
        found = self.kept | ({"calls": calls} if any(calls) else {})
        if any(each not in ({"type": TEXT}, {"type": CALL}) for each in self.outline.values()):
            found["outline"] = list(self.outline.values())
        return as_object(_settled(found))

    def open_call(self, index: int | None, id_: str, name: str) -> Call:
        call = self.open_calls[index] = Call(id_, name)
        self.calls.append(call)
        self.tokens += 1
        self.size += _SIZE_OF_A_CALL + len(id_) + len(name)
        return call

    def add_arguments(self, call: Call, given: Any) -> None:
        if given is not None:
            self.add(call.arguments, given if isinstance(given, str) else _dumps(given))

    def add(self, pieces: list[str], piece: Any) -> None:
        if isinstance(piece, str) and piece:
            pieces.append(piece)
            self.tokens += 1
            self.size += len(piece)
        elif piece not in (None, "") and pieces is self.text:
            self.is_damaged = True


def too_large(what: str, limit: int) -> Fault:
    return Fault.of("reply_too_large", f"{what} passed the limit of {limit / 1e6:g} MB")


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def index_of(source: Json) -> int | None:
    index = source.get("index")
    return index if isinstance(index, int) else None


def _settled(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise TooDeep
    match value:
        case Pieces():
            return _settled("".join(value))
        case str():  # a stream may split a surrogate pair
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case list():
            return [_settled(member, depth + 1) for member in value]
        case dict():
            return {name: _settled(member, depth + 1) for name, member in value.items()}
    return value


def _dumps(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return "nested too deeply"
