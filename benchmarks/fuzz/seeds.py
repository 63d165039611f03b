"""Realistic inputs for the mutations to start from."""

import json
from pathlib import Path
from typing import Any

from benchmarks.fuzz.mutations import Pump

_REPLIES = Path(__file__).parents[2] / "tests/fixtures/replies"
_CASES = [
    json.loads(line)
    for path in sorted(_REPLIES.glob("*.jsonl"))
    for line in path.read_text(encoding="utf-8").splitlines()
]
_HTTP = [case for case in _CASES if isinstance(case.get("body"), str)]


def _stream(*events: dict[str, Any]) -> str:
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


def _chunk(finish: str | None = None, **delta: Any) -> dict[str, Any]:
    return {"model": "gpt-4o", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def _block(index: int, block: dict[str, Any], *deltas: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"type": "content_block_start", "index": index, "content_block": block},
        *({"type": "content_block_delta", "index": index, "delta": each} for each in deltas),
        {"type": "content_block_stop", "index": index},
    ]


OUTPUTS = [case["text"] for case in _CASES if "text" in case and len(case["text"]) < 1000]
ARGUMENTS = [
    '{"id": "7", "count": "3", "tags": ["a", "B"], "range": {"low": 1.5, "high": null}}',
    '{"id": 7, "tags": "[\\"a\\"]", "range": "{\\"low\\": 2}", "parts": [{"id": "8"}]}',
    '{"term": ' + '{"op": "+", "of": [1, ' * 30 + "2" + "]}" * 30 + "}",
]
# The status and the headers are the first line.
ERRORS = [
    f"{json.dumps([case['status'], case.get('headers', {})])}\n{case['body']}"
    for case in _HTTP
    if case["status"] >= 300 and len(case["body"]) < 2000
]

_ANSWER = '{"label": "billing", "confidence": 0.9}'
_USAGE = {
    "input_tokens": 9,
    "output_tokens": 5,
    "cache_read_input_tokens": 2,
    "service_tier": "flex",
    "server_tool_use": {"web_search_requests": 1},
    "iterations": [{"type": "compaction", "model": "gpt-4o", "input_tokens": 3}],
}
_CHAT_USAGE = {
    "prompt_tokens": 9,
    "completion_tokens": 5,
    "total_tokens": 14,
    "cost": 0,
    "prompt_tokens_details": {"cached_tokens": 2, "audio_tokens": 1},
    "completion_tokens_details": {"reasoning_tokens": 2},
}
_FUNCTION = {"name": "LookUp", "arguments": ARGUMENTS[0]}
_SIGNED = {"google": {"thought_signature": "c2ln"}}
_CALL = {"index": 0, "id": "call_1", "function": _FUNCTION, "extra_content": _SIGNED}
_DETAILS = [{"type": "reasoning.text", "index": 0, "text": "Hm.", "format": "plain"}]
_MESSAGE = {"content": _ANSWER, "reasoning_details": _DETAILS, "tool_calls": [_CALL]}
_THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
_USE = {"type": "tool_use", "id": "toolu_1", "name": "LookUp", "input": {"id": "7"}}
_ITEMS = [
    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"},
    {"type": "web_search_call", "id": "ws_1", "action": {"type": "search"}},
    {"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": _ANSWER}]},
    {"type": "function_call", "id": "fc_1", "call_id": "call_1", **_FUNCTION},
]
_RESPONSE = {"object": "response", "status": "completed", "output": _ITEMS, "usage": _USAGE}
_WHOLE = [
    {"choices": [{"message": _MESSAGE, "finish_reason": "tool_calls"}], "usage": _CHAT_USAGE},
    {"content": [_THINKING, _USE], "stop_reason": "tool_use", "usage": _USAGE, "model": "claude"},
    _RESPONSE,
]
_STREAMS = [
    _stream(
        _chunk(reasoning_content="Hm.", reasoning_details=_DETAILS),
        _chunk(reasoning_details=_DETAILS),
        *(_chunk(content=piece) for piece in (" ", "<think>", "Hm.", "</think>", _ANSWER)),
        _chunk("tool_calls", tool_calls=[_CALL]),
        {"choices": [{"message": _MESSAGE}], "usage": _CHAT_USAGE},
    )
    + "data: [DONE]\n\n",
    _stream(
        {"type": "message_start", "message": {"model": "claude", "usage": _USAGE}},
        *_block(0, _THINKING, {"thinking": "Hm."}, {"signature": "c2ln"}),
        *_block(1, {"type": "text", "text": ""}, {"text": _ANSWER}),
        *_block(2, _USE | {"input": {}}, {"partial_json": '{"id":'}, {"partial_json": '"7"}'}),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": _USAGE},
        {"type": "message_stop"},
    ),
    _stream(
        {"type": "response.output_item.added", "item": _ITEMS[2]},
        {"type": "response.output_text.delta", "delta": _ANSWER},
        *({"type": "response.output_item.done", "item": item} for item in _ITEMS),
        {"type": "response.completed", "response": _RESPONSE | {"output": []}},
    ),
]
_FINE = [case["body"] for case in _HTTP if case["status"] == 200 and len(case["body"]) < 2000]
BODIES = [*map(json.dumps, _WHOLE * 30), *(body for body in _FINE if "data:" not in body)]
STREAMS = [*_STREAMS * 20, *(body for body in _FINE if "data:" in body)]

TABLES = [
    'id,text,tag\n1,"I was charged, twice.",billing\n2,I owe 2,500\n3,"Two\nlines" ,other\n',
    "Export of May\n\nid;text;amount\n1;Where is it?;3,5\n2;It broke.;4\nid;text;amount\n",
    'sep=|\r\nid|text\r\n1|a "quoted" word\r\n',
    'id\ttext\n1\t"unclosed\n2\tclosed"\n',
    "text\nMy card is late, and I need it.\nThanks!\n",
    'size,text\n5","a pipe\n7","a tube"\n',
    "note\n12345 a\nA-7\n",
    "region,sum,year\nnorth,1,2020\nsouth,2,2021\n",
]
JSON_ROWS = [
    '{"id": 1, "text": "My card is late"},\n{"ID": "b", "Text": "Thanks", "more": [1]}\n',
    '[\n{"id": 1, "text": "My card is late"},\n"a text",\n[1, 2]\n]\n',
    '```json\n{"text": {"nested": "value"}}\n```\n',
]

TRANSCRIPTS = [
    "user: My name is Ann Lee. I prefer tea to coffee, but I don't drink it after 6 p.m.\n"
    "assistant: <think>Noted?</think> Are you vegan?\nuser: No, my sister says she is.\n",
    "[10:02 am] **Bob** (support): Hi!\n- Me: I moved from Lisbon, e.g. in 2020 (“maybe”).\n"
    '<tool_call id="1">{"a": 1}</tool_call>\n[tool result] 42\n',
    "<|im_start|>user\nIch mag Kaffee nicht und ich wohne in Köln。我住在北京。\n<|im_start|>ai\n",
    '[{"role": "user", "content": [{"type": "text", "text": "I owe Ann $1,500 if I stay."}]}]',
    "I like tea and hate coffee. The user's boss was hired by Ann; she has 2 cats.",
]
PHRASES = [
    "Rewritten search query: **refund** policy [1, 2] #3 memory 4 ids: 5 and 6",
    "show me what it is that the user's card was charged. You can ask!",
    "Error: 401 https://me:pw@host/hooks/x?api_key=sk-abc123 Bearer eyJhbGci.x \x1b[31m`_a_`",
    'team@eu@vertex:claude@2025~tenant%2F1\n{"error": "failed"}',
]
ORDERS = [
    '{"action": "lock_out", "duration": "15m", "reason": "why", "operator": "who", "id": "1"}',
    '{"duration": 90.5, "by_glob": true}',
    '" 1.5 h "',
]

# Shapes that plain code reads in quadratic time.
TABLE_PUMPS = [
    Pump(("region", ",sum", "")),
    Pump(("text", ",c", "\n", "1,a\n", ""), is_numbered=True),
    Pump(("a,text\n", '5","x\n', "")),
    Pump(("text\nMy ", "card", "", " is late, and I", "\n")),
    Pump(("note\n", "1", " a\n")),
]
STREAM_PUMPS = [Pump(('data: {"choices": [{"delta": {"content":', " ", ""))]
SPEECH_PUMPS = [
    Pump(("I like tea ", "a", "")),
    Pump(("", "I prefer tea ", "")),
    Pump(("", "I am Ann. ", ""), is_numbered=True),
    Pump(("I like tea", "\u0315\u0300", "")),
]
