"""Text as search terms, in any script, and how well a memory's terms answer a query's.

Stores hold the terms of their memories, so a change to `terms` needs a migration.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Literal

LONGEST_TERM = 64

# Marks that writers leave out: accents, Hebrew and Arabic vowels, and variation selectors.
_OPTIONAL = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u0670\ufe00-\ufe0f]")
_OPTIONAL_KINDS = ("Cf", "Me")
_ZERO_WIDTH_SPACE = "\u200b"
_PLAIN_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}

# Scripts that put no space between words, or (Hangul) between a word and its particles.
_UNSPACED = re.compile(
    "([\u0e00-\u109f\u1780-\u17ff\u3005-\u9fff\ua000-\ua4cf\uac00-\ud7af\U00020000-\U0003ffff]+)"
)
# Only such a run can hold very many combining marks in a row.
_LONG_RUN = re.compile(r"(?:[^\w\x00-\x7f]|[\uff9e\uff9f]){64,}")
_ASCII_WORD = re.compile("[a-z0-9]+")

# Applied in turn, these make "charges", "charged" and "charging" one term.
_AFFIXES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=[a-z]{2})ie[sd]$", "y"),
        (r"(?<=[a-z]{2}[^su])s$", ""),
        (r"(?<=[a-z]{3})(?:ing|(?<!e)ed|e)$", ""),
        (r"(?<=[a-z]{2})([bdglmnprt])\1$", r"\1"),
        (r"^[وفبك]?ال(?=..)", ""),  # the Arabic article
    )
)

# The usual constants of BM25.
_SATURATION = 1.2
_LENGTH_WEIGHT = 0.75


def terms(text: str) -> list[str]:
    """Words without case, accents or common endings. No term holds ASCII punctuation."""
    return _words(text, pairs=True)


def phrase(text: str) -> str:
    """A form of the text in which another's form is found only as whole words, in order."""
    return "".join(f" {word} " for word in _words(text, pairs=False))


def normalized(form: Literal["NFC", "NFKD"], text: str) -> str:
    """As `unicodedata.normalize`, which takes quadratic time to put marks in order."""

    def in_order(run: re.Match[str]) -> str:
        parts = "".join(unicodedata.normalize("NFD" if form == "NFC" else form, c) for c in run[0])
        groups = groupby(parts, key=lambda part: unicodedata.combining(part) > 0)
        return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)

    return unicodedata.normalize(form, _LONG_RUN.sub(in_order, text))


def rarity(holders: int, memories: int) -> float:
    """The weight of a term that `holders` of the memories hold."""
    return math.log(1 + (memories - holders + 0.5) / (holders + 0.5))


def relevance(memory: Sequence[str], weights: Mapping[str, float], usual_length: float) -> float:
    """BM25 of a memory's terms, for a query given as the rarity of each of its terms."""
    damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * len(memory) / usual_length)
    return sum(
        weights[term] * times * (_SATURATION + 1) / (times + damping)
        for term, times in Counter(filter(weights.__contains__, memory)).items()
    )


def _words(text: str, *, pairs: bool) -> list[str]:
    if text.isascii():
        return [_stem(word[:LONGEST_TERM]) for word in _ASCII_WORD.findall(text.lower())]
    folded = "".join(map(_fold, normalized("NFKD", text).casefold()))
    found: list[str] = []
    for at, run in enumerate(_UNSPACED.split(normalized("NFC", folded))):
        if at % 2:
            # With no word boundaries to go by, each character and each pair stands for a word.
            found += [*run, *(run[first : first + 2] for first in range(len(run) - 1) if pairs)]
        else:
            found += [_stem(word[:LONGEST_TERM]) for word in run.split()]
    return found


@lru_cache(maxsize=8192)
def _fold(character: str) -> str:
    kind = unicodedata.category(character)
    if character != _ZERO_WIDTH_SPACE and (kind in _OPTIONAL_KINDS or _OPTIONAL.match(character)):
        return ""
    if kind[0] in "LMN":
        return _PLAIN_LETTERS.get(character, character)
    # Unassigned too: an emoji may be newer than this Python.
    is_symbol = kind in ("So", "Sc", "Sm", "Cn") and not character.isascii()
    return f" {character} " if is_symbol else " "


@lru_cache(maxsize=8192)
def _stem(word: str) -> str:
    for affix, replacement in _AFFIXES:
        word = affix.sub(replacement, word)
    return word
