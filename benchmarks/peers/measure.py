"""What a trial cost, from the provider's log, and where that is saved."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from benchmarks.peers.scenarios import Scenario
from benchmarks.peers.traffic import Fault

# Input and output tokens of a billed reply, and dollars for a million of each.
USAGE = (1000, 200)
PRICE = (1.0, 5.0)
REPLY_USD = (USAGE[0] * PRICE[0] + USAGE[1] * PRICE[1]) / 1e6
# With a longer lag, the figures measure the machine.
LONGEST_LAG = 1.0

Reply: TypeAlias = Fault | Literal["good", "throttled"]


class Entry(NamedTuple):
    """One request, as the provider logs it."""

    call: int
    at: float
    to_primary: bool
    reply: Reply


class Ending(NamedTuple):
    """One call, as its caller saw it."""

    began: float
    usable: bool


@dataclass(frozen=True)
class Figures:
    calls: int
    wasted: int
    wasted_usd: float
    refused: int
    unanswered: int
    # Nineteen in twenty calls made their first request within this many seconds.
    lag: float

    @property
    def cost(self) -> int:
        return self.wasted + self.refused

    @property
    def is_late(self) -> bool:
        return self.lag > LONGEST_LAG


# By a system's name and a trial's key.
Results: TypeAlias = Mapping[tuple[str, str], Figures]


def measure(scenario: Scenario, log: Sequence[Entry], endings: Sequence[Ending]) -> Figures:
    wasted = [entry.reply for entry in log if entry.reply != "good"]
    asked = {entry.call for entry in log if entry.to_primary}
    began = {number: ending.began for number, ending in enumerate(endings)}
    firsts = began | {entry.call: entry.at for entry in reversed(log)}
    # Under a rate limit, a system is right to hold its first request back.
    starts = began if scenario.limit else firsts
    lags = sorted(starts[call.number] - call.at for call in scenario.calls)
    return Figures(
        calls=len(scenario.calls),
        wasted=len(wasted),
        wasted_usd=sum(reply in ("empty", "slow") for reply in wasted) * REPLY_USD,
        refused=sum(
            call.number not in asked and not scenario.is_down_for(call, firsts[call.number])
            for call in scenario.calls
        ),
        unanswered=sum(not ending.usable for ending in endings),
        lag=lags[math.ceil(0.95 * len(lags)) - 1],
    )


def path_of(folder: Path, system: str, key: str) -> Path:
    return folder / system / f"{key}.json"


def save(folder: Path, system: str, key: str, figures: Figures) -> None:
    path = path_of(folder, system, key)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(asdict(figures)))


def load(folder: Path) -> Results:
    return {
        (path.parent.name, path.stem): Figures(**json.loads(path.read_text()))
        for path in folder.glob("*/*.json")
    }
