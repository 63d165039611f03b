"""Whether a merged memory says what each of its sources says.

Any word, sign, tense or order of words can be the whole fact, and nothing here can tell which.
So two texts say the same only if they are equal after rewordings that cannot change a fact.
"""

import re
from collections.abc import Sequence
from typing import Literal

from recloser.breakers.recall.terms import normalized

# Applied in turn.
_REWORDINGS = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"’", "'"),
        (r"(?<![.!])[.!。]$", ""),
        (r"\b([Cc])an(?:'t|not)\b", r"\1an not"),
        (r"\b([Ww])on't\b", r"\1ill not"),
        (r"n't\b", " not"),
        # Before a word only, and never a capital within the text: "type a", "vitamin A pills".
        # "A few" is not "few", and "the owner" is not "an owner".
        (r"(?:^An? (?=[a-z])|(?<!\S)an? (?=\w))(?!few\b|little\b)", ""),
        (r"^[Tt]he (?=[a-z])|(?<!\S)the (?=user\b)", ""),
        (r"^[Uu]ser's |^[Mm]y ", "my "),
        (r"^I(?:'m| am) ", "is "),
        (r"^I have ", "has "),
        (r"^I do ", "does "),
        (r"^I (like|love|hate|live|work|prefer|own|speak|eat|drink|need|want) ", r"\1s "),
        (r"^(?:I|[Uu]ser) ", ""),
        (r"^[Ii]s ", ""),
    )
)
_TOKEN = re.compile(r"\w+|\S")


def says_the_same(text: str, other: str) -> bool:
    return _claim(text) == _claim(other)


def merge_fault(text: str, sources: Sequence[str]) -> str | Literal[False]:
    """The reason code, unless `text` may take the place of `sources`."""
    if all(says_the_same(text, source) for source in sources):
        return False
    given = {token for source in sources for token in _claim(source)}
    return "ungrounded" if given < set(_claim(text)) else "lossy_merge"


def _claim(text: str) -> list[str]:
    text = " ".join(normalized("NFC", text).split())
    for pattern, replacement in _REWORDINGS:
        text = pattern.sub(replacement, text)
    return _TOKEN.findall(text[:1].lower() + text[1:])
