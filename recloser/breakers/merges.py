"""Whether a merged memory says what its sources say: no less, and no more.

One word can be the whole fact ("peanuts", "penicillin"), and nothing here can tell it from a
synonym. So no share of the words is enough: only those that state nothing may come and go.
"""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from recloser.breakers.terms import phrase

_SLIGHT = frozenset(
    phrase(
        "a also am an and are as at be been being by currently customer d did do does for had has "
        "have he her him his i in is it its just ll m me my now of on our re really s she so still "
        "that the their them they this to too user ve very was we were where which who with you "
        "your"
    ).split()
)
_NEGATION = re.compile(
    r"\b(?:(?:do|does|did|is|are|was|were|has|have|had)n['’]?t|not?|never|none|nothing|nobody"
    r"|neither|nor|non|without|nicht|kein\w*|nie|pas|jamais|sans|nunca|sin|não|не|нет|без|لا|ليس"
    r"|नहीं)(?!\w)|n['’]t\b|(?<=\bcan)not\b|[不没沒无無未않]|ない|ません"
)
# What `phrase` would blur: "-5", "1.5", "$5", "5%", "C++", "O-", and the "A" of "type A".
_EXACT = re.compile(r"(?:(?<!\w)[-−$]+)?\d+(?:[.,:/]\d+)*%?|\b[A-Za-z]+[+#-]+(?!\w)|(?<=\w )A\b")


class _Claim(NamedTuple):
    words: set[str]
    exact: list[str]
    # The word that follows each negation.
    denied: set[str]


def merge_fault(text: str, sources: Sequence[str]) -> str | Literal[False]:
    """The reason code, unless `text` may take the place of `sources`."""
    merged, claims = _claim(text), [_claim(source) for source in sources]
    if not all(_survives(claim, merged) for claim in claims):
        return "lossy_merge"
    given = {each for claim in claims for each in (*claim.words, *claim.exact)}
    return False if given.issuperset([*merged.words, *merged.exact]) else "ungrounded"


def _claim(text: str) -> _Claim:
    parts = [
        [word for word in phrase(part).split() if word not in _SLIGHT]
        for part in _NEGATION.split(text.lower().replace("can't", "cannot"))
    ]
    return _Claim(
        words={word for part in parts for word in part},
        exact=_EXACT.findall(text),
        denied={part[0] if part else "" for part in parts[1:]},
    )


def _survives(source: _Claim, merged: _Claim) -> bool:
    rest = iter(merged.exact)
    in_order = all(each in rest for each in source.exact)
    # Equal, since a negation that another source brings would reverse this one.
    return in_order and source.words <= merged.words and source.denied == merged.denied
