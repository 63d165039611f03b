"""A provider whose models flap, and which bills every request that it answers."""

import time
from bisect import bisect
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate, chain
from random import Random
from typing import NamedTuple

from benchmarks.chaos.app import COVERED, MAX_TOKENS, MODELS, PRICE, TIMEOUT
from benchmarks.chaos.record import Record, Served
from recloser.testing import Provider, Request, answer, broken, error, reset, silence
from recloser.testing.behaviours import Behaviour

_LATENCY, _BETWEEN_PIECES = 0.05, 0.04
# More than any reply has.
_PIECES = 12
# Replies use all of `max_tokens`, so that real costs come close to what budgets reserve.
_USAGE = (5, MAX_TOKENS)
_USD = (_USAGE[0] * PRICE[0] + _USAGE[1] * PRICE[1]) / 1e6
_SPELLS = 1000
_NOOP_SHARE = 0.05


class _Mood(NamedTuple):
    reply: Callable[[str], Behaviour]
    usd: float = 0.0
    # How long it keeps the worker waiting.
    seconds: float = 0.0


def _answer(text: str) -> Behaviour:
    return answer(text, usage=_USAGE, delay=_LATENCY, pace=_BETWEEN_PIECES)


_MOODS = {
    "well": _Mood(_answer, _USD, _LATENCY),
    "empty": _Mood(lambda _: _answer(""), _USD, _LATENCY),
    "silent": _Mood(lambda _: silence(), _USD, TIMEOUT),
    "unavailable": _Mood(lambda _: error(503)),
    "throttled": _Mood(lambda _: error(429, "Rate limit reached", headers={"retry-after": "1"})),
    "reset": _Mood(lambda _: reset()),
}
# A stream also stops halfway, after its reader has seen some text.
_STREAM_MOODS = _MOODS | {
    "empty": _Mood(lambda text: broken(text, then="silence"), 0.0, TIMEOUT),
    "reset": _Mood(lambda text: broken(text, then="reset")),
}


class Weather:
    """Each model is well for 3 to 9 s, then ill for 1 to 4 s, until it is `calm`."""

    def __init__(self, seed: int, record: Record) -> None:
        self.calm = False
        self._seed, self._record, self._began = seed, record, time.time()
        models = (COVERED, *chain(*MODELS.values()))
        self._spells = {model: _spells(Random(f"{seed} {model}")) for model in models}

    @contextmanager
    def provider(self) -> Iterator[Provider]:
        with Provider() as provider:
            provider._requests = deque(maxlen=0)  # whole requests would fill a long run's memory
            for model in self._spells:
                provider.script(model, self._reply)
            yield provider

    def _reply(self, request: Request) -> Behaviour:
        name, is_stream = self._mood(request), bool(request.body.get("stream"))
        mood = (_STREAM_MOODS if is_stream else _MOODS)[name]
        text = f"{len(self._record.requests)} is the number of this very answer."
        served = Served(
            at=request.at,
            worker=request.headers["authorization"].removeprefix("Bearer "),
            model=request.model,
            call=request.text,
            usd=mood.usd,
            seconds=mood.seconds + is_stream * _PIECES * _BETWEEN_PIECES,
            text=text,
            is_whole=name == "well",
        )
        self._record.requests.append(served)
        return mood.reply(text)

    def _mood(self, request: Request) -> str:
        if self.calm:
            return "well"
        if Random(f"{self._seed} {request.model} {request.text}").random() < _NOOP_SHARE:
            return "empty"
        ends, moods = self._spells[request.model]
        return moods[bisect(ends, (request.at - self._began) % ends[-1])]


def _spells(random: Random) -> tuple[list[float], list[str]]:
    """When each spell ends, and its mood."""
    ills = [mood for mood in _MOODS if mood != "well"]
    moods = [mood for _ in range(_SPELLS) for mood in ("well", random.choice(ills))]
    lengths = (random.uniform(3, 9) if mood == "well" else random.uniform(1, 4) for mood in moods)
    return list(accumulate(lengths)), moods
