"""Who said what in a transcript, be it text or chat messages. Workflows run this."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from recloser.breakers.conversation.context import text_of
from recloser.breakers.recall.sentences import unwrapped
from recloser.breakers.recall.terms import terms

Transcript: TypeAlias = str | list[dict[str, Any]]

USER = "user"
_UNKNOWN = "unknown"

# The dearest transcript within these is read in about a second. A workflow task may take two.
MOST_BYTES, MOST_PARTS = 500_000, 25_000
_END_OF_PART = re.compile(r"[.!?؟।]\s|[。！？\n-\r\x1c-\x1e\x85\u2028\u2029]")

_USERS = (
    "user|human|customer|client|caller|me|you|nutzer|benutzer|kunde|kundin|utilisateur|usuario"
    "|usuário|cliente|utente|gebruiker|пользователь|用户|ユーザー"
)
_ASSISTANTS = "assistant|ai|agent|bot|chatbot|model|chatgpt|claude|gemini|support|assistent"
_TOOLS = r"(?:tool|function)(?:[ _-]?(?:call|use|result|response|output)s?)?"
_MACHINES = f"{_TOOLS}|system|developer"
_ROLES = f"{_USERS}|{_ASSISTANTS}|{_MACHINES}"

# What may stand before a label: times, bullets, emphasis and the markers of chat templates.
_LEAD = (
    r"(?:<\|im_start\|>|[\[(](?=[^\])\n]{0,40}\d)[^\])\n]{1,40}[\])]"
    r"|\d(?:[\d:./TZ-]| ?[ap]m\b)*+|[^\w\n\[<]|_)*+"
)
_NAME = r"[^\W\d_][\w.'’-]{0,24}"
# In order: the first that matches the start of a line gives its speaker.
_LABELS = tuple(
    re.compile(rf"(?i){_LEAD}{label}")
    for label in (
        rf"\[(?P<name>{_TOOLS})\b",
        rf"(?:\[|<\|?)(?P<name>{_USERS}|{_ASSISTANTS}|system)(?:\]|\|?>)[*_]*:?",
        rf"(?P<name>{_ROLES})[*_]*(?:[:：][*_]*|[>\t]| +[-–—] | *(?=\n|\Z))",
        rf"(?!I |my )(?:[^\n:.!?]|:(?=\d)){{0,40}}?\b(?P<name>{_ASSISTANTS})[*_\]]*:[*_]*",
        rf"\[?(?P<name>{_NAME}?(?: {_NAME}?){{0,2}}?)(?: #?\d{{1,3}})?[*_\]]*"
        r"(?: ?[(\[][^()\[\]\n]{0,40}[)\]])?[*_]* ?(?::(?![\d/\\)(])|：)[*_]*",
    )
)
# Before a colon, these begin a sentence or name a field: they are no speaker.
_NO_SPEAKER = re.compile(
    r"(?i)(?:i|my|we|our|it|this|that|here|please|remember|note|ps|p\.s\.|fyi|update|correction"
    r"|reminder|important|also|name|address|e-?mail|phone|allergy|allergies|ich|meine?)(?!\w)"
    r"|.* (?:to|of|for|in|at|is|are)$"
)

_TAG = f"(?:{_TOOLS}|think|thinking)"
_BLOCK = rf"<{_TAG}\b[^<>]*/>|<(?P<tag>{_TAG})\b[^<>]*>(?:(?!<(?P=tag)\b)[\s\S])*?</(?P=tag)>"
_OPENS_WITH_BLOCK = re.compile(rf"(?i)[ \t]*(?:{_BLOCK})")
_LINE_WITH_BLOCKS = re.compile(rf"(?i)(?:{_BLOCK}|.)*")
_LINE = re.compile(".*")
_NOISE = re.compile(rf"(?i){_BLOCK}|<{_TAG}\b[^<>]*>[\s\S]*")


class Turn(NamedTuple):
    speaker: str
    text: str


def turns(transcript: Transcript) -> list[Turn]:
    """What was said, without instructions, reasoning, tool calls and their results."""
    return [
        Turn(speaker, line)
        for speaker, text in _raw_turns(transcript)
        if not re.fullmatch(_MACHINES, speaker)
        for line in unwrapped(text if speaker == USER else _NOISE.sub("", text))
        if any(map(terms, dict.fromkeys(line)))  # by letters, to stop at the first
    ]


def spoken(transcript: Transcript) -> str:
    """The turns as text. Each line has a label, so the text reads back as the same turns."""
    return "\n".join(f"{speaker}: {text}" for speaker, text in turns(transcript))


def share_of_limit(transcript: Transcript) -> float:
    """How much of the longest transcript this is. It stops counting once that is passed."""
    size = parts = 0
    for _, text in _texts(transcript):
        size += len(text.encode(errors="replace"))
        parts += 1 + len(_END_OF_PART.findall(text, 0, MOST_BYTES))
        if size > MOST_BYTES or parts > MOST_PARTS:
            break
    return max(size / MOST_BYTES, parts / MOST_PARTS)


def _raw_turns(transcript: Transcript) -> Iterator[Turn]:
    for role, text in _texts(transcript):
        yield from _of(text) if role is None else [Turn(_speaker(role), text)]


def _texts(transcript: Transcript) -> Iterator[tuple[str | None, str]]:
    """Each with its role, or with None if its own labels must tell."""
    if isinstance(transcript, str):
        yield from _texts(saved) if (saved := _messages_in(transcript)) else [(None, transcript)]
        return
    for message in transcript:
        if not isinstance(message, Mapping):
            yield None, text_of(message)
        elif re.fullmatch(f"{_USERS}|{_ASSISTANTS}", role := str(message.get("role")).lower()):
            yield role, text_of(message)


def _messages_in(text: str) -> list[dict[str, Any]]:
    with suppress(ValueError, RecursionError):
        found = json.loads(text)
        if isinstance(found, list) and all(isinstance(each, dict) for each in found):
            return found
    return []


def _of(text: str) -> Iterator[Turn]:
    """A label holds until the next one. Text before any is the user's, unless they have a label."""
    text, at = "\n".join(text.splitlines()), 0
    has_me = re.search(r"(?i)\bme[*_\]]*:", text)
    opening: list[str] = []
    labelled: list[tuple[str, list[str]]] = []
    while at < len(text):
        if label := _label(text, at):
            is_other = has_me and label["name"].lower() == "you"
            labelled.append((_UNKNOWN if is_other else _speaker(label["name"]), []))
            at = label.end()
        speaker, lines = labelled[-1] if labelled else (USER, opening)
        # Tags within the user's own line are their words.
        is_own = speaker == USER and (label or not _OPENS_WITH_BLOCK.match(text, at))
        line = (_LINE if is_own else _LINE_WITH_BLOCKS).match(text, at)
        assert line
        lines.append(_NOISE.sub("", line[0]) if speaker == USER and not is_own else line[0])
        at = line.end() + 1
    has_label = any(speaker == USER for speaker, _ in labelled)
    for speaker, lines in [(_UNKNOWN if has_label else USER, opening), *labelled]:
        yield Turn(speaker, "\n".join(lines))


def _label(text: str, at: int) -> re.Match[str] | None:
    found = (label.match(text, at) for label in _LABELS)
    return next((each for each in found if each and not _NO_SPEAKER.match(each["name"])), None)


def _speaker(name: str) -> str:
    if re.fullmatch(_USERS, name.lower()):
        return USER
    return name.lower() if re.fullmatch(_ROLES, name.lower()) else name
