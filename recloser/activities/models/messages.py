"""A call's argument as chat messages: in OpenAI's format, and translated for Anthropic."""

import hashlib
import json
import re
from collections import defaultdict
from typing import Any

from pydantic_core import to_jsonable_python

from recloser.activities.models.completion import Json
from recloser.breakers.context import SYSTEM_ROLES, is_conversation
from recloser.breakers.contracts import read_arguments

_REPAIR = "Your last answer could not be used: {}\nAnswer again, and put that right."
_LONGEST_COMPLAINT = 380  # bytes; with the note and its framing, under 500
_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,(.*)", re.DOTALL)


def conversation(system: str, argument: Any, repair: str | None) -> list[Json]:
    """A fresh list of messages. Many chat templates want one system message, and turns in turn."""
    text = json.dumps(to_jsonable_python(argument), ensure_ascii=False)
    text = text.encode(errors="replace").decode()  # a lone surrogate cannot be sent
    value = json.loads(text)
    said = {"role": "user", "content": value if isinstance(value, str) else text}
    messages: list[Json] = value if is_conversation(value) else [said]
    for message in messages:
        if not isinstance(message.get("content"), str | list | None):
            message["content"] = json.dumps(message["content"], ensure_ascii=False)
    if system and messages[0]["role"] in SYSTEM_ROLES:
        messages[0]["content"] = _joined(system, messages[0].get("content"))
    elif system:
        messages.insert(0, {"role": "system", "content": system})
    if repair is not None:
        complaint = repair.encode(errors="ignore")[:_LONGEST_COMPLAINT].decode(errors="ignore")
        if messages[-1]["role"] != "user":
            messages.append({"role": "user"})
        messages[-1]["content"] = _joined(messages[-1].get("content"), _REPAIR.format(complaint))
    return messages


def words_of(messages: list[Json]) -> str:
    """All that the messages say, which a provider may echo in an error."""
    parts = (part for message in messages for part in _parts(message.get("content")))
    return "\n".join(str(part.get("text", "")) for part in parts)


def rename_calls(messages: list[Json], valid_id: str) -> None:
    """Give a new id to each tool call whose own, from another provider, is invalid or taken."""
    taken: set[str] = set()
    unanswered: dict[str, list[str]] = {}
    for message in messages:
        if message.get("tool_calls"):
            unanswered = defaultdict(list)
        for call in message.get("tool_calls") or ():
            old = new = str(call.get("id", ""))
            while new in taken or not re.fullmatch(valid_id, new):
                # The same conversation gets the same ids, which keeps prompt caches warm.
                new = hashlib.sha256(f"{new}{len(taken)}".encode()).hexdigest()[:9]
            call["id"] = new
            taken.add(new)
            unanswered[old].append(new)
        if waiting := unanswered.get(str(message.get("tool_call_id"))):
            message["tool_call_id"] = waiting.pop(0)


def for_anthropic(messages: list[Json]) -> Json:
    """The `system` and `messages` of a request."""
    system: list[Json] = []
    turns: list[Json] = []
    for message in messages:
        blocks = [_block(part) for part in _parts(message.get("content"))]
        blocks = [block for block in blocks if block.get("type") != "text" or block["text"].strip()]
        if message["role"] in SYSTEM_ROLES:
            system += blocks
            continue
        if message["role"] == "tool":
            result = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
            blocks = [{**result, "content": _simplest(blocks)} if blocks else result]
        blocks += map(_tool_use, message.get("tool_calls") or ())
        role = "assistant" if message["role"] == "assistant" else "user"
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    for turn in turns:
        # Results must come first in their turn.
        turn["content"].sort(key=lambda block: block.get("type") != "tool_result")
        turn["content"] = _simplest(turn["content"])
    return {"messages": turns, **({"system": _simplest(system)} if system else {})}


def _parts(content: Any) -> list[Json]:
    if content is None:
        return []
    if not isinstance(content, list):
        content = [content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)]
    return [part if isinstance(part, dict) else {"type": "text", "text": part} for part in content]


def _joined(first: Any, second: Any) -> str | list[Json]:
    if isinstance(first, str | None) and isinstance(second, str | None):
        return "\n\n".join(filter(None, (first, second)))
    return _parts(first) + _parts(second)


def _simplest(blocks: list[Json]) -> str | list[Json]:
    if all(block.keys() == {"type", "text"} for block in blocks):
        return "\n\n".join(block["text"] for block in blocks)
    return blocks


def _block(part: Json) -> Json:
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return {"type": "image", "source": _source(url)}
        case {"type": "file", "file": {"file_data": str(url)}}:
            return {"type": "document", "source": _source(url)}
        case {"type": "refusal", "refusal": str(text)}:
            return {"type": "text", "text": text}
    return part


def _source(url: str) -> Json:
    if inline := _DATA_URL.fullmatch(url):
        return {"type": "base64", "media_type": inline[1], "data": inline[2]}
    return {"type": "url", "url": url}


def _tool_use(call: Json) -> Json:
    function = call["function"]
    arguments = function.get("arguments") or {}
    if isinstance(arguments, str) and (arguments := read_arguments(arguments)) is None:
        raise ValueError(f"the arguments of a call to {function['name']} are not a JSON object")
    return {"type": "tool_use", "id": call["id"], "name": function["name"], "input": arguments}
