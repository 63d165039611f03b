"""The parsers. Each target takes any text, and raises only if it has found a fault."""

import asyncio
import io
import json
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal, NamedTuple

import httpx2
from openai import AsyncOpenAI
from pydantic import BaseModel, Field
from pydantic_core import to_json

from benchmarks.fuzz import seeds
from benchmarks.fuzz.mutations import Pump
from recloser import Model
from recloser.activities.models.ask import Models
from recloser.activities.models.body import MAX_BODY
from recloser.activities.models.completion import MAX_VALUE
from recloser.activities.models.contract import Contract
from recloser.activities.models.tools import tool_of
from recloser.breakers.base import text as texts
from recloser.breakers.base.faults import Fault
from recloser.breakers.base.hints import adapter
from recloser.breakers.circuit.status import Identity, Order, parse_duration
from recloser.breakers.conversation.tokens import clip, estimate_tokens
from recloser.breakers.judging.errors.classifier import classify_reply, refuses_parameter
from recloser.breakers.judging.outputs.contracts import read_arguments, read_output
from recloser.breakers.judging.outputs.json_schema import Misfit
from recloser.breakers.judging.outputs.leaks import has_unparsed_call, reads_as_notice
from recloser.breakers.judging.outputs.lenient_json import BrokenJson, canonical, read_value
from recloser.breakers.judging.outputs.triage import TriageBatch, triage_fallback
from recloser.breakers.recall import observe, rewrite
from recloser.breakers.recall.memories import Item, cited_ids
from recloser.breakers.recall.merges import merge_fault
from recloser.breakers.recall.transcripts import MOST_BYTES, spoken
from recloser.breakers.task.turns import is_failure
from recloser.cli.errors import CommandError
from recloser.cli.rows import Row, Source, read_rows

_PAYLOAD = 2_000_000  # Temporal carries no larger argument


class Target(NamedTuple):
    read: Callable[[str], object]
    seeds: Sequence[str]
    limit: int  # the largest input to try, in characters
    pumps: Sequence[Pump] = ()  # tried in every run


class Label(BaseModel):
    label: Literal["billing", "technical", "other"]
    confidence: float


class LookUp(BaseModel):
    id: str
    count: int = 1
    tags: list[Literal["a", "b"]] = []
    range: dict[str, float | None] | None = None
    parts: list["LookUp"] | None = None


class Sum(BaseModel):
    op: Literal["+"]
    of: list["Term | float"]


class Product(BaseModel):
    op: Literal["*"]
    of: list["Term | float"]


Term = Annotated[Sum | Product, Field(discriminator="op")]


class Calculate(BaseModel):
    term: Term


_TOOLS = [
    tool_of(form)
    for model in (LookUp, Calculate)
    for form in (model, {"name": "tool", "parameters": model.model_json_schema()})
]
_CONTRACT = Contract(instructions=None, output=Label, tools=[LookUp], allow_cut_off=False)


def _store(value: object) -> None:
    """What a parser gives goes into a workflow's history, and must come out again."""
    adapter(Any).validate_json(to_json(value))


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def lenient_json(text: str) -> None:
    with suppress(BrokenJson):
        value, end = read_value(text)
        with suppress(json.JSONDecodeError):
            assert canonical(json.loads(text[:end])) == canonical(value), "misread strict JSON"


def output(kind: Any, text: str) -> None:
    for cut_off in (False, True):
        _store(read_output(text, adapter(kind), is_text=kind is str, cut_off=cut_off))
    if kind is str:
        has_unparsed_call(text), reads_as_notice(text)


def arguments(text: str) -> None:
    if (given := read_arguments(text)) is not None:
        for tool in _TOOLS:
            with suppress(Misfit):
                _store(tool.fit(given))


def error(text: str) -> None:
    head, _, body = text.partition("\n")
    status, headers = 429, {}
    with suppress(ValueError, RecursionError):
        match json.loads(head):
            case [int(status), dict(headers)]:
                pass
    status = status if 200 <= status < 600 else 500
    _store(classify_reply(status, headers, body, now=1.7e9, prompt=body[len(body) // 2 :]))
    refuses_parameter(status, _as_bytes(body), "response_format")


class _Provider:
    """The whole way from a reply's bytes to a priced answer, with no socket."""

    def __init__(self) -> None:
        http = httpx2.AsyncClient(transport=httpx2.MockTransport(self._respond))
        client = AsyncOpenAI(api_key="unused", base_url="http://127.0.0.1", http_client=http)
        self._models, self._body = Models({"openai": client}), b""
        self._model = Model("openai:gpt-4o", first_token_timeout=3600, stall_timeout=3600)

    def _respond(self, request: httpx2.Request) -> httpx2.Response:
        return httpx2.Response(200, content=self._body)

    def read(self, text: str) -> None:
        self._body, shown = _as_bytes(text), list[str]()
        asking = self._models.ask(
            self._model, _CONTRACT, "text", max_tokens=10**6, on_text=shown.append
        )
        answer = asyncio.run(asking)
        assert (answer.value is None) == isinstance(answer.fault, Fault), "no verdict"
        assert answer.fault is None or "broke off (" not in answer.fault.message, answer.fault
        fault = answer.fault and answer.with_evidence(answer.fault)
        _store([answer.value, fault, answer.cost, answer.model, shown])


_provider = cache(_Provider)


def reply(text: str) -> None:
    _provider().read(text)


def rows(name: str, text: str) -> None:
    with TemporaryDirectory() as folder, redirect_stderr(io.StringIO()), suppress(CommandError):
        path = Path(folder, name)
        path.write_bytes(_as_bytes(text))
        # Finding an encoding is a library's work.
        found = read_rows(Source(path, encoding="utf-8"), with_ids=name.endswith(".csv"))
        _store([row.value for row in found if isinstance(row, Row)])


def transcript(text: str) -> None:
    observe.observe_fallback(spoken(text))


def grounding(text: str) -> None:
    said = observe.observe_fallback(text).memories[:3] or [text]
    memories = [f"User {each[: observe.LONGEST_MEMORY - 5]}" for each in said]
    observe.observe_noop(observe.Observations(memories=memories), text)


def recall(text: str) -> None:
    rewrite.rewrite_skip(text), rewrite.rewrite_noop(text, "a query")
    rewrite.rewrite_noop("a query", text), merge_fault(text, ["I like tea."])
    cited_ids(["1", "policy", "a a"], text)
    triage_fallback(
        TriageBatch(items=[Item.model_construct(id="1", text=text)], labels={"a": ["a"]})
    )


def shown_text(text: str) -> None:
    _store([texts.brief(text), texts.markdown(text), texts.printable(text)])
    texts.has_secret(text), is_failure(text), estimate_tokens(text), clip(text, 100)


def order(text: str) -> None:
    given: object = text
    with suppress(ValueError, RecursionError):
        given = json.loads(text)
    parse_duration(given), Identity.named(text)
    _store(Order.read("lock_out", given))


TARGETS = {
    "lenient-json": Target(lenient_json, [*seeds.OUTPUTS, *seeds.ARGUMENTS * 50], MAX_VALUE),
    "typed-output": Target(partial(output, Label), seeds.OUTPUTS, MAX_VALUE),
    "scalar-output": Target(partial(output, list[int] | bool), seeds.OUTPUTS, MAX_VALUE),
    "text-output": Target(partial(output, str), seeds.OUTPUTS, MAX_VALUE),
    "arguments": Target(arguments, seeds.ARGUMENTS, MAX_VALUE),
    "error": Target(error, seeds.ERRORS, MAX_BODY),
    "body": Target(reply, seeds.BODIES, MAX_BODY),
    "stream": Target(reply, seeds.STREAMS, MAX_BODY, seeds.STREAM_PUMPS),
    "table": Target(partial(rows, "rows.csv"), seeds.TABLES, _PAYLOAD, seeds.TABLE_PUMPS),
    "rows": Target(partial(rows, "rows.txt"), [*seeds.JSON_ROWS * 2, *seeds.TABLES], _PAYLOAD),
    "transcript": Target(transcript, seeds.TRANSCRIPTS, MOST_BYTES),
    "grounding": Target(grounding, seeds.TRANSCRIPTS, _PAYLOAD, seeds.SPEECH_PUMPS),
    "recall": Target(recall, [*seeds.PHRASES, *seeds.TRANSCRIPTS], _PAYLOAD),
    "shown-text": Target(shown_text, [*seeds.PHRASES * 50, *seeds.ERRORS], _PAYLOAD),
    "order": Target(order, [*seeds.ORDERS, *seeds.PHRASES], _PAYLOAD),
}
