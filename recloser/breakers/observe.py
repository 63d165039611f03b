"""The contract of observing: a transcript in, the facts worth remembering out."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeAlias

from recloser.breakers.context import text_of
from recloser.breakers.memories import is_grounded
from recloser.breakers.terms import terms
from recloser.breakers.values import Frozen

Transcript: TypeAlias = str | list[dict[str, Any]]

MOST_MEMORIES = 20
LONGEST_MEMORY = 500

OBSERVE_INSTRUCTIONS = (
    "The message is a transcript. In `memories`, list the facts from it that are worth "
    "remembering later, each as one short sentence that stands alone. Add nothing of your own. "
    "If there are none, set `nothing_to_remember` to true."
)

_SPEAKERS = ("user", "assistant", "human", "ai", "customer", "agent")
_MACHINES = r"(?:tool|function)(?:[ _-]?(?:call|use|result|response|output)s?)?"
_NOISE = re.compile(
    rf"<({_MACHINES}|think|thinking)(?:\s[^<>]*)?(?:/>|(?<!/)>.*?(?:</\1>|\Z))"
    # A tool's line, and the indented or JSON lines that continue it.
    rf"|^[ \t]*(?:\[{_MACHINES}\b|(?:{_MACHINES}|system|developer)(?: ?\([^()\n]*\))?:)[^\n]*"
    r"(?:\n[ \t]*[\[\]{}\"][^\n]*|\n[ \t]+(?!\w+:)\S[^\n]*)*",
    re.IGNORECASE | re.DOTALL | re.MULTILINE,
)
_SPEAKER = re.compile(rf"(?i)^\[?({'|'.join(_SPEAKERS)})(?:\]:?|:) ?")
_SENTENCE_END = re.compile(r"(?<=[.!?؟।]) +|(?<=[。！？])")


class Observations(Frozen):
    memories: list[str]
    nothing_to_remember: bool = False


def spoken(transcript: Transcript) -> str:
    """What was said, a line at a time, without instructions, tool calls and their results."""
    texts = [transcript] if isinstance(transcript, str) else _turns(transcript)
    lines = (" ".join(line.split()) for text in texts for line in _NOISE.sub("", text).splitlines())
    return "\n".join(line for line in lines if terms(_SPEAKER.sub("", line)))


def observe_skip(transcript: Transcript) -> str | Literal[False]:
    return False if spoken(transcript) else "empty_transcript"


def observe_noop(value: Observations, transcript: Transcript) -> str | Literal[False]:
    if not value.memories and value.nothing_to_remember:
        return False
    if not value.memories or not all(map(terms, value.memories)):
        return "null_output"
    if len(value.memories) > MOST_MEMORIES or max(map(len, value.memories)) > LONGEST_MEMORY:
        return "prose"
    said = spoken(transcript)
    if "\n" in said and terms(" ".join(value.memories)) == terms(said):
        return "echo"
    return False if all(is_grounded(memory, said) for memory in value.memories) else "ungrounded"


def observe_fallback(transcript: Transcript) -> Observations:
    """The user's own statements, word for word: the latest, if there are too many."""
    statements: list[str] = []
    speaker = "user"
    for line in spoken(transcript).splitlines():
        if label := _SPEAKER.match(line):
            speaker, line = label[1].lower(), line[label.end() :]
        if speaker in ("user", "human", "customer"):
            statements += filter(_is_statement, _SENTENCE_END.split(line))
    memories = list(dict.fromkeys(each[:LONGEST_MEMORY] for each in statements))[-MOST_MEMORIES:]
    return Observations(memories=memories, nothing_to_remember=not memories)


def _turns(messages: list[dict[str, Any]]) -> Iterator[str]:
    for message in messages:
        role = message.get("role") if isinstance(message, Mapping) else "user"
        if role in _SPEAKERS and (words := " ".join(_NOISE.sub("", text_of(message)).split())):
            yield f"{role}: {words}"


def _is_statement(sentence: str) -> bool:
    return len(terms(sentence)) >= 3 and not sentence.endswith(("?", "？", "؟"))
