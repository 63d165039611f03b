"""Whether a transcript bears out a memory that a model wrote.

Each part of the memory must come from one statement and pass every rule of `_RULES`. The rules
compare words, so they refuse a free paraphrase: that costs a retry, and a wrong memory costs more.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, pairwise
from typing import NamedTuple

from recloser.breakers.recall.hedges import CONDITION, hedges, holders
from recloser.breakers.recall.sentences import is_question, sentences
from recloser.breakers.recall.transcripts import USER, Turn
from recloser.breakers.recall.vocabulary import NEGATION, Language, language_of, words

_ME = "@"
# Each of these changes the meaning of the word that follows it.
_BINDERS = frozenset(
    words("from before after under over above below than least most ex if unless according")
).union("<>")
_SYNONYMS = {
    word: words(group)[0]
    for group in (
        "1 one", "2 two", "3 three", "4 four", "5 five", "6 six", "7 seven", "8 eight", "9 nine",
        "10 ten", "live move reside based", "like love enjoy prefer favourite favorite",
        "work job employed", "child children kid", "go goes",
    )
    for word in words(group)
}  # fmt: skip
# These say what part the next word plays, though they state no fact of their own.
_LINKS = frozenset(words("to for of with by in on at zu für mit von gegen"))
_MINE = frozenset(words("my our mein meine meinen meinem meiner"))
# Wordings that mean the same, and the one that the rules read.
_SPELLED_OUT = {
    r"(?i)['’]ll\b": " will",
    r"(?i)['’]d\b(?! (?:been|had|\w+[^e]ed)\b)": " would",
    r"(?i)\b(prefer(?:s|red)? (?!to )[^,.;]{1,200}?) (?:to|over|rather than)\b": r"\1 than",
}
_PAST = re.compile(r"(?i)\b(?:was|were|had|war|hatte)\b")
_PRESENT = re.compile(r"(?i)\b(?:is|am|are|has|have|ist|bin|hat|habe)\b|['’](?:m|re|ve)\b")
# What `words` would blur: "-5", "1.5", "5%", "<", "C++", and the "A" of "type A".
_EXACT = re.compile(
    r"((?:(?<!\w)[-−])?\d+(?:[.,:/]\d+)*%?|[<>]=?|\b[A-Z]{1,2}[+#-]+(?!\w)|(?<=\w )A\b)"
)
# These may come and go: separators of thousands, and the words with which a model frames a fact.
_OPTIONAL = re.compile(
    r"(?i)(?<=\d),(?=\d{3}\b)|(?<=\d)[ -]years?[ -]old"
    r"|\b(?:named?|called|owns?|said|says|state[sd]|mention(?:s|ed)|heißt|heiße)\b"
)
_ENDINGS = ("", "ic", "y", "ism", "t", "st", "en", "o", "a")
_OWN_NAME = re.compile(
    r"(?:(?i:my name is|I am|I['’]m|call me|ich heiße) )([A-Z]\w+(?: [A-Z]\w+)?)"
)
_MOST_OWN_NAMES = 20  # each is in the context of every statement
_NAME = re.compile(r"\b[A-Z]\w+")
_JOINT = re.compile(r"(?i)([,;:.!?] |[，；。]|\b(?:and|but|because|und|aber|sondern|et|mais)\b)")
# A negation reaches over a joint, as in a list, unless the joint or its next word starts anew.
_ANEW = re.compile(
    r"(?i)[;!?；。]|but|because|aber|sondern|mais"
    r"|\S+ *(?:i|my|we|he|she|they|it|the user|is|am|has|have|ich|meine?)\b"
)
_REFERS_BACK = re.compile(r"(?i)\b(?:he|she|it|they|his|her|their|there|er|sie)\b")
_THIRD_PERSON = re.compile(r"(?i)(?:he|she|they|his|her|their|er|sie)\b")
_FIRST_PERSON = re.compile(r"(?i)\b(?:i|we|ich|wir|je|yo)\b")
_YES_OR_NO = re.compile(r"(?i)(?:(yes|yeah|yep|ja|oui|sí)|no|nope|nein|non)\b(?:\W*$|,)")


class _Word(NamedTuple):
    term: str
    is_denied: bool
    # The part of the sentence that it is in, counted in joints.
    part: int
    link: str
    # As in "Ann's boss" or "my boss". The one who owns has no role of their own in the sentence.
    owner: str
    is_owner: bool


class _Statement(NamedTuple):
    text: str
    words: list[_Word]
    # What a memory may take from nearby: the speaker's name, the question asked, or who "she" is.
    context: frozenset[str] = frozenset()
    # A memory must name the speaker, unless that is the user.
    speaker: frozenset[str] = frozenset()

    @property
    def terms(self) -> list[str]:
        return [word.term for word in self.words]


def are_grounded(memories: Sequence[str], turns: Sequence[Turn]) -> bool:
    language = language_of(" ".join(text for _, text in turns))
    evidence = _evidence(turns, language)
    return all(_is_grounded(memory, evidence, language) for memory in memories)


def _evidence(turns: Sequence[Turn], language: Language) -> list[_Statement]:
    found, before = [], ""
    own = " ".join(line for speaker, line in turns if speaker == USER)
    names = list(dict.fromkeys(_OWN_NAME.findall(own)))[:_MOST_OWN_NAMES]
    own_name = frozenset(words(" ".join(names)))
    for speaker, line in turns:
        named = frozenset(() if speaker == USER else words(speaker))
        for text in sentences(line):
            is_reply = is_question(before)
            if is_reply and (answer := _YES_OR_NO.match(text)):
                # "Are you vegan?" and "No." say "Not are you vegan".
                asked = before if answer[1] else f"not {before}"
                found.append(_Statement(asked, _read(asked, language), speaker=named))
            near = _read(before, language) if is_reply or _REFERS_BACK.search(text) else []
            context = frozenset(word.term for word in near if not word.is_denied)
            if not is_question(text):
                found.append(
                    _Statement(text, _read(text, language), context | (named or own_name), named)
                )
            before = text
    return found


def _is_grounded(memory: str, evidence: Sequence[_Statement], language: Language) -> bool:
    if any(memory.strip() == statement.text and not statement.speaker for statement in evidence):
        return True
    whole = _Statement(memory, _read(memory, language))
    if _is_borne_out(whole, evidence):
        return True
    # A memory may join several statements, each with a verb or a subject of its own.
    parts = [
        _Statement(part, _read(part, language))
        for part in re.split(r"[.;] |,? (?:and|but|und) ", memory)
    ]
    stand_alone = all(len(part.words) > 1 or _PRESENT.search(part.text) for part in parts)
    return len(parts) > 1 and stand_alone and all(_is_borne_out(part, evidence) for part in parts)


def _is_borne_out(memory: _Statement, evidence: Sequence[_Statement]) -> bool:
    names = {term for name in _NAME.findall(memory.text) for term in words(name)}
    for statement in evidence:
        known = {*statement.terms, *statement.context, _ME}
        forms = {root: term for term in sorted(known) for root in _roots(term)}
        spelled = []
        for word in memory.words:
            alike = [] if word.term in names else [forms.get(root) for root in _roots(word.term)]
            if not (term := word.term if word.term in known else next(filter(None, alike), None)):
                break
            spelled.append(word._replace(term=term))
        else:
            if all(rule(memory._replace(words=spelled), statement) for rule in _RULES):
                return True
    return False


@lru_cache(maxsize=8192)
def _roots(term: str) -> list[str]:
    """Forms of one word share a root, as "allergy" and "allergic" do."""
    return [root for ending in _ENDINGS if len(root := term.removesuffix(ending)) >= 4]


def _read(text: str, language: Language) -> list[_Word]:
    found: list[_Word] = []
    pieces = ["", *_JOINT.split(_OPTIONAL.sub("", _spelled_out(text)))]
    is_denied = False
    for part, (joint, piece) in enumerate(zip(pieces[::2], pieces[1::2], strict=True)):
        before, *after = (_words(each, language) for each in NEGATION.split(piece))
        is_denied = is_denied and not _ANEW.match(joint + piece)
        # A negation with nothing after it denies what came before: "Ich mag Kaffee nicht".
        denies_all = is_denied or (bool(after) and not any(after))
        found += [word._replace(is_denied=denies_all, part=part) for word in before]
        found += [word._replace(is_denied=True, part=part) for each in after for word in each]
        is_denied = is_denied or any(after)
    return found


def _spelled_out(text: str) -> str:
    for wording, usual in _SPELLED_OUT.items():
        text = re.sub(wording, usual, text)
    return text


def _words(text: str, language: Language) -> list[_Word]:
    pieces = enumerate(_EXACT.split(text))
    said = [word for at, piece in pieces for word in ([piece] if at % 2 else words(piece))]
    found, link, owner = [], "", ""
    for word, following in pairwise([*said, ""]):
        if word in language.selves or word not in language.filler:
            term = _ME if word in language.selves else _SYNONYMS.get(word, word)
            is_owner = word in _MINE or following == "s"
            found.append(_Word(term, False, 0, link, owner, is_owner))
            link, owner = (link, term) if is_owner else ("", "")
        elif word in _LINKS:
            link = word
    return found


def _in_both(memory: _Statement, statement: _Statement) -> list[tuple[_Word, _Word]]:
    """Each word that the statement has once, as the memory has it and as the statement does."""
    said = [word for word in statement.words if word.term != _ME or not word.is_owner]
    counts = Counter(word.term for word in said)
    once = {word.term: word for word in said if counts[word.term] == 1}
    written = (word for word in memory.words if word.term != _ME or not word.is_owner)
    return [(word, once.pop(word.term)) for word in written if word.term in once]


def _taken(memory: _Statement, statement: _Statement) -> list[_Word]:
    taken = set(memory.terms) - {_ME}
    return [word for word in statement.words if word.term in taken]


def _keeps_speaker(memory: _Statement, statement: _Statement) -> bool:
    return bool(_taken(memory, statement)) and statement.speaker <= set(memory.terms)


def _keeps_negation(memory: _Statement, statement: _Statement) -> bool:
    taken = _taken(memory, statement)
    denied = {word.term for word in taken if word.is_denied}
    affirmed = {word.term for word in taken if not word.is_denied}
    said = [word for word in memory.words if word.term in denied | affirmed]
    denies = [word.term for word in said if word.is_denied]
    if not denies:
        return denied <= affirmed
    # Words before a negation may be denied in one wording and not in another, but not the last.
    return denies[-1] in denied and (said[-1].is_denied or said[-1].term in affirmed)


def _keeps_roles(memory: _Statement, statement: _Statement) -> bool:
    """No two words change sides of a third, as in "Ann owes Bob" and "Bob owes Ann"."""
    places = [statement.words.index(said) for _, said in _in_both(memory, statement)]
    return not any(a > b > c for a, b, c in combinations(places, 3))


def _keeps_links(memory: _Statement, statement: _Statement) -> bool:
    """A car for a bike is no bike for a car, and who was hired by Ann did not hire her."""
    pairs = _in_both(memory, statement)
    changes = {(new.link, old.link) for new, old in pairs if new.link != old.link}
    return not any("by" in change or change[::-1] in changes for change in changes)


def _keeps_owners(memory: _Statement, statement: _Statement) -> bool:
    """My boss is not Ann's boss, unless Ann is speaking."""
    return all(
        new.owner == old.owner or {new.owner, old.owner} <= {_ME, *statement.context}
        for new, old in _in_both(memory, statement)
        if new.owner and old.owner
    )


def _keeps_subject(memory: _Statement, statement: _Statement) -> bool:
    """What is said of "my sister" or "Ann" is not said of the user."""
    first = _taken(memory, statement)[0].part
    if _FIRST_PERSON.search(_JOINT.split(statement.text)[2 * first]):
        return True
    opening = [word.term for word in statement.words if word.term != _ME and word.part >= first]
    names = {term for name in _NAME.findall(statement.text) for term in words(name)}
    if _THIRD_PERSON.match(statement.text):
        return not statement.context or bool(statement.context & set(memory.terms) - {_ME})
    return any(term in memory.terms for term in (opening[0], *names.intersection(opening[:2])))


def _keeps_pairs(memory: _Statement, statement: _Statement) -> bool:
    """No lone word from a later part: "I like tea and hate coffee" has no "likes coffee"."""
    parts: dict[int, set[str]] = {}
    for word in statement.words:
        if word.term != _ME:
            parts.setdefault(word.part, set()).add(word.term)
    taken = {word.term for word in _taken(memory, statement)}
    if any(taken <= part for part in parts.values()):
        return True
    later = [part for part in parts.values() if part & taken][1:]
    return all(len(part & taken) >= min(2, len(part)) for part in later)


def _keeps_binders(memory: _Statement, statement: _Statement) -> bool:
    """Someone who moved from Lisbon does not live in Lisbon."""
    said, written = ([term for term in each.terms if term != _ME] for each in (statement, memory))
    bound = {(one, two) for one, two in pairwise(said) if one in _BINDERS and two in written}
    return bound <= set(pairwise(written))


def _keeps_hedges(memory: _Statement, statement: _Statement) -> bool:
    """A condition, a wish, a doubt or a report stays, and so does whose it is."""
    text = _spelled_out(statement.text)
    pieces, end = _JOINT.split(text), 2 * _taken(memory, statement)[-1].part + 1
    # Only a condition reaches back from a clause that starts anew.
    reach = "".join(pieces[:end]) + re.split(r"\band (?:I|we|my)\b", "".join(pieces[end:]))[0]
    needed = hedges(reach) | (hedges(text) & {CONDITION})
    whose = {word.term for word in _words(holders(reach), language_of(text))} - {_ME}
    return needed <= hedges(_spelled_out(memory.text)) and whose <= set(memory.terms)


def _keeps_tense(memory: _Statement, statement: _Statement) -> bool:
    was = _PAST.search(statement.text) and not _PRESENT.search(statement.text)
    return not (was and _PRESENT.search(memory.text) and not _PAST.search(memory.text))


_RULES = (
    _keeps_speaker,
    _keeps_negation,
    _keeps_roles,
    _keeps_links,
    _keeps_owners,
    _keeps_subject,
    _keeps_pairs,
    _keeps_binders,
    _keeps_hedges,
    _keeps_tense,
)
