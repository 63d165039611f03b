"""No bytes crash the readers, and how they are split changes nothing."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from recloser.activities.models import Contract
from recloser.activities.models.body import BodyReader
from recloser.activities.models.pricing.prices import read_usage
from recloser.breakers.base.faults import Fault
from recloser.breakers.base.reply import Reply
from recloser.breakers.spec.routes import Model
from recloser.testing.behaviours import Request, answer, raw

TURN = Contract(instructions=None, output=Reply, tools=(), allow_cut_off=False)
WORDS = ["text", "tool_use", "error", "message_start", "message_delta", "length", "refusal", "{}"]
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from([*WORDS, "\ud83d", "²", "9" * 5000])
    | st.text(max_size=5)
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=3,
)
PATHS = st.sampled_from(["/chat/completions", "/v1/messages"])


def wire(path, stream, text="One two"):
    request = Request(path, {}, {"stream": stream, "stream_options": True}, 0)
    body = answer(text, tool_calls=[("f", {"a": [1, "b c"]})], usage=(7, 3))(request).body
    return body if isinstance(body, bytes) else b"".join(p for p in body if isinstance(p, bytes))


def read(*chunks):
    reader = BodyReader()
    for chunk in chunks:
        reader.feed(chunk)
    reader.end()
    return reader


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


@st.composite
def bent_replies(draw):
    """A good reply, with a few of its values replaced and a few bytes put in."""
    stream = draw(st.booleans())
    lines = wire(draw(PATHS), stream).split(b"\n")
    events = [json.loads(line[line.index(b"{") :]) for line in lines if b"{" in line]
    for _ in range(draw(st.integers(1, 3))):
        found = list(slots(events))
        holder, key = found[draw(st.integers(0, 1000)) % len(found)]
        holder[key] = draw(VALUES)
    body = "".join(f"{'data: ' * stream}{json.dumps(event)}\n\n" for event in events).encode()
    at = draw(st.integers(0, 3000))
    return body[:at] + draw(st.just(b"") | st.binary(max_size=4)) + body[at:]


@settings(max_examples=100)
@given(body=bent_replies() | st.binary(), status=st.sampled_from([200, 200, 200, 400]))
async def test_any_reply_gives_a_fault_or_a_value_that_can_be_stored(
    provider, models, body, status
):
    provider.script("m", raw(status, body))
    result = await models.ask(Model("fake:m", price=(1, 1)), TURN, "hello", max_tokens=9)
    assert (result.fault or result.value).model_dump_json()
    assert result.fault or result.value.text.strip() or result.value.tool_calls
    assert result.cost is None or result.cost.usd >= 0


@given(PATHS, st.booleans(), st.text(max_size=30), st.booleans(), st.integers(1, 40))
def test_how_the_bytes_are_split_changes_nothing(path, stream, text, crlf, size):
    body = wire(path, stream, text).replace(b"\\u00e9", "é".encode())
    body = body.replace(b"\n", b"\r\n") if crlf else body
    reader = read(*(body[at : at + size] for at in range(0, len(body), size)))
    assert (reader.fault, reader.settled) == (None, True)
    assert "".join(reader.completion.text) == text
    assert json.loads("".join(reader.completion.calls[0].arguments)) == {"a": [1, "b c"]}


@given(PATHS, st.booleans(), st.integers(0, 3000))
def test_a_reply_that_looks_finished_is_whole_wherever_it_was_cut(path, stream, at):
    reader = read(wire(path, stream)[:at])
    if reader.finished:
        value, _ = TURN.judge(reader.completion)
        assert not isinstance(value, Fault)
        assert (value.text, value.tool_calls[0].arguments) == ("One two", {"a": [1, "b c"]})


COUNTS = ["prompt_tokens", "input_tokens", "completion_tokens", "total_tokens", "cached_tokens"]


@given(st.dictionaries(st.sampled_from([*COUNTS, "reasoning_tokens"]), st.integers(0, 99) | VALUES))
def test_usage_is_consistent_or_unknown(given_usage):
    if usage := read_usage(given_usage, has_output=True):
        assert 0 <= usage.cache_read_tokens <= usage.input_tokens > 0
        assert 0 <= usage.output_reasoning_tokens <= usage.output_tokens > 0
