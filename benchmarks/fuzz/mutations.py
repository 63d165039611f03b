"""Damages a realistic input as bytes or as structure, or pumps parts of it up to a size."""

import json
import re
from collections.abc import Callable, Sequence
from random import Random
from typing import Any, NamedTuple

_FRAGMENTS = (
    *"{}[]()<>\"'`\\/,:;.?!#*|=-_@~ \t\r\n\x00\x1b\x1f0a",
    *(
        "\ud800",
        "\udc80",
        "\ufeff",
        "\u2028",
        "“",
        "’",
        "İ",
        "ſ",
        "²",
        "٣",
        "。",
        "\u0315\u0300",
        "😀",
    ),
    *("\\ud83d", "\\u", "/*", "//", "```", "```json\n", "<think>", "</think>", "<tool>", '{"a":'),
    *("NaN", "-Infinity", "1e999", "9" * 5000, "[" * 3000, "data: [DONE]\n\n", '"a\n', '","'),
)
# As JSON text, since Python could not write some of them.
_VALUES = (
    *("null", "true", "0", "-1", "0.5", '""', '" "', "[]", "{}", "[null]", "[[]]", '{"": {}}'),
    *("NaN", "Infinity", "1e999", "1e308", "9" * 400, "9" * 5000, '"NaN"', '"²"', '"1e999"'),
    *('"\\ud800"', '"\\udc00 a"', '{"\\ud800": 1}', '"\\u0000"', f'"{"9" * 5000}"'),
    *("[" * depth + "]" * depth for depth in (90, 300, 700, 3000)),
    *('{"a":' * depth + "1" + "}" * depth for depth in (90, 300, 700)),
)
_HOLE = "<<hole>>"
_TOKEN = re.compile(r"\w+|\W")
_DOCUMENT = re.compile(r"^(?:data: )?(?=[\[{])", re.MULTILINE)

Mutation = Callable[[Random, str, str], str]


def mutated(random: Random, seeds: Sequence[str]) -> str:
    text = random.choice(seeds)
    for mutate in random.choices(_MUTATIONS, k=random.choice((1, 1, 2, 3, 6))):
        text = mutate(random, text, random.choice(seeds))
    return text


def _span(random: Random, text: str) -> tuple[int, int]:
    start = random.randint(0, len(text))
    return start, start + random.choice((0, 0, 1, 2, 8, 40))


def _overwrite(random: Random, text: str, other: str) -> str:
    start, end = _span(random, text)
    new = random.choice(("", random.choice(_FRAGMENTS), other[slice(*_span(random, other))]))
    return text[:start] + new + text[end:]


def _swap_token(random: Random, text: str, other: str) -> str:
    tokens = _TOKEN.findall(text) or [""]
    tokens[random.randrange(len(tokens))] = random.choice([*_FRAGMENTS, *_TOKEN.findall(other)])
    return "".join(tokens)


def _cut(random: Random, text: str, other: str) -> str:
    return text[: random.randint(0, len(text))]


def _move_line(random: Random, text: str, other: str) -> str:
    """Reorders, repeats or drops a row or an event, or brings one in from another input."""
    lines = text.split("\n")
    line = random.choice([*lines, *other.split("\n")])
    if random.random() < 0.5:
        lines.pop(random.randrange(len(lines)))
    lines.insert(random.randint(0, len(lines)), line)
    return "\n".join(lines)


def _retype(random: Random, text: str, other: str) -> str:
    """Puts something else in the place of one value of one JSON document in the text."""
    start = random.choice([each.end() for each in _DOCUMENT.finditer(text)] or [0])
    try:
        document, end = json.JSONDecoder().raw_decode(text, start)
        holder, key = random.choice(_places(root := [document]))
        holder[key] = _HOLE
        new = json.dumps(root[0]).replace(f'"{_HOLE}"', random.choice(_VALUES))
    except (ValueError, RecursionError):
        return _overwrite(random, text, other)
    return text[:start] + new + text[end:]


def _places(value: Any) -> list[tuple[Any, Any]]:
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    return [place for key in keys for place in [(value, key), *_places(value[key])]]


_MUTATIONS: tuple[Mutation, ...] = (_overwrite, _swap_token, _cut, _move_line, *[_retype] * 3)


class Pump(NamedTuple):
    """`parts` alternate between text that stays and text that is repeated."""

    parts: tuple[str, ...]
    is_numbered: bool = False  # then no two repeats are equal

    def at(self, size: int) -> str:
        times = size // sum(map(len, self.parts[1::2]))
        return "".join(
            self._repeated(part, times) if place % 2 else part
            for place, part in enumerate(self.parts)
        )

    def _repeated(self, part: str, times: int) -> str:
        word = re.search(r"\w+(?=\W*\Z)", part) if self.is_numbered else None
        if not word:
            return part * times
        return "".join(f"{part[: word.end()]}{n}{part[word.end() :]}" for n in range(times))

    def __str__(self) -> str:
        shown = (
            f"{part[:200]!r} * n" if place % 2 else repr(part[-60:])
            for place, part in enumerate(self.parts)
        )
        return " + ".join(shown) + (", numbered" if self.is_numbered else "")


def pump(random: Random, seeds: Sequence[str]) -> Pump:
    """Two parts are repeated at times, since a cost may be their product: columns by rows."""
    seed = random.choice(seeds) or " "
    units = seed.splitlines(keepends=True) if random.random() < 0.3 else _TOKEN.findall(seed)
    parts, at = [], 0
    for start in sorted(random.choices(range(len(units)), k=random.choice((1, 1, 2)))):
        start = max(start, at)
        end = start + random.choice((0, 1, 1, 2, 2, 3, 5, 9))
        repeated = "".join(units[start:end]) or random.choice(_FRAGMENTS)[:8]
        parts += ["".join(units[at:start]), repeated]
        at = end
    rest = "".join(units[at:]) if random.random() < 0.7 else ""
    return Pump((*parts, rest), random.random() < 0.3)
