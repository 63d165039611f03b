"""What a breaker or a gate shows of itself, and the orders that an operator can give it."""

import json
import math
import re
from collections.abc import Sequence
from enum import StrEnum
from typing import Literal, TypeAlias
from urllib.parse import unquote

from pydantic import Field

from recloser.breakers.base.faults import Fault
from recloser.breakers.base.names import PROVIDER_PREFIX, breaker_name, is_provider
from recloser.breakers.base.text import brief
from recloser.breakers.base.values import LONGEST, Frozen
from recloser.breakers.circuit.outages import Outage, Totals
from recloser.breakers.circuit.roster import Ailment

Action: TypeAlias = Literal["reset", "probe", "lock_out"]

STALE_ANSWER = "a stale cached answer"

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_KEPT_CHANGES = 20


class State(StrEnum):
    CLOSED = "closed"
    OPEN = "open"
    HALF_OPEN = "half_open"
    LOCKED_OUT = "locked_out"


def parse_duration(value: object) -> float | None:
    """Seconds from a number, or from text such as "90", "15m" or "2d"; None if it is neither."""
    if isinstance(value, str):
        match = re.fullmatch(r"\s*(\d{1,12}(?:\.\d+)?)\s*([smhd]?)\s*", value.lower())
        value = float(match[1]) * _UNITS[match[2]] if match else None
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(min(value, LONGEST)) if 0 < value < math.inf else None


class Order(Frozen):
    action: Action
    reason: str = ""
    operator: str = ""
    duration: float | None = None
    # Lets the sender find out what came of it.
    id: str = ""
    # The sender did not name this breaker, so it may not know of a lock-out.
    by_glob: bool = False
    # Replayed from a history in which any order replaced a lock-out, and a gate ignored `probe`.
    by_first_rules: bool = False
    # A provider's workflow passed it on; or gave it, as an echo of another route's good probe.
    by_provider: bool = False
    is_echo: bool = False

    @classmethod
    def read(cls, action: Action, payload: object) -> "Order":
        """Make the best of whatever was typed into "Send a Signal"."""
        fields = payload if isinstance(payload, dict) else {"reason": payload}

        def text(name: str, limit: int) -> str:
            value = fields.get(name)
            if value is None:
                return ""
            return brief(value if isinstance(value, str) else json.dumps(value, default=str), limit)

        given = fields.get("duration", fields.get("seconds"))
        duration, reason = parse_duration(given), text("reason", 200)
        if given is not None and duration is None:
            reason = f"{reason} (the duration could not be read)".strip()
        return cls(
            action=action,
            reason=reason,
            operator=text("operator", 80),
            duration=duration,
            id=text("id", 40),
            by_glob=fields.get("by_glob") is True,
        )


class Change(Frozen):
    """One entry of the record: a transition, or an order that changed nothing."""

    at: float
    before: State
    after: State
    event: str
    why: str = ""
    operator: str = ""
    order: str = ""
    took_effect: bool = True

    @classmethod
    def of(cls, before: State, after: State, event: str, now: float, why: str | Order) -> "Change":
        change = cls(at=now, before=before, after=after, event=event)
        if isinstance(why, str):
            return change.but(why=why)
        return change.but(why=why.reason, operator=why.operator, order=why.id)


def recorded(changes: Sequence[Change], change: Change) -> tuple[Change, ...]:
    return (*changes, change)[-_KEPT_CHANGES:]


class Lock(Frozen):
    by_operator: bool
    until: float | None = None
    was_closed: bool = False
    # It lies over the breaker's own lock-out, which goes on when this one ends.
    had_given_up: bool = False
    # It is the provider's, and so ends with the provider's reset.
    by_provider: bool = False

    def holds(self, at: float) -> bool:
        return self.until is None or at < self.until


class Identity(Frozen):
    guard: str
    route: str
    key: str | None = None
    # What callers get while traffic is stopped, in words.
    instead: str = ""
    indexed: bool = False
    is_covered: bool = False

    @classmethod
    def of_provider(cls, provider: str) -> "Identity":
        """A provider has no route, and its name stands in the place of a guard's."""
        return cls(guard=PROVIDER_PREFIX + provider.replace("@", "%40"), route="")

    @classmethod
    def named(cls, name: str) -> "Identity | None":
        """The breaker that has this full name; None if it is a pattern, or no such name."""
        if is_provider(name) and not set(name) & set("*?"):
            return cls(guard=name, route="")
        # Both parts may hold an "@", as in team@eu@vertex:claude@2025. A model's follows a colon.
        guard = r"[^*?]+(?=@gate$)|[^:*?]+|[^@*?]+"
        match = re.fullmatch(rf"({guard})@([^*?]+?)(?:~([\w.%-]*))?", name)
        if match is None or not name.isprintable():
            return None
        key = None if match[3] is None else unquote(match[3])
        identity = cls(guard=match[1], route=match[2], key=key)
        return identity if identity.name == name else None

    @property
    def name(self) -> str:
        return breaker_name(self.guard, self.route, self.key) if self.route else self.guard


class FallingBack(Frozen):
    """A guard's outage: far more of its calls than is normal end in the fallback or Unrecovered."""

    since: float
    # These grow as each window of calls is judged.
    calls: int
    unanswered: int
    # The share that is normal; None for a guard with too little history.
    normal: float | None
    route: str
    cause: Fault

    @property
    def extent(self) -> str:
        normal = "" if self.normal is None else f", where {self.normal:.0%} is normal"
        return f"{self.unanswered} of {self.calls} calls had no answer{normal}"

    @property
    def why(self) -> str:
        return f"{self.cause.reason} on {self.route}. {self.cause.message.replace('`', '')}"


class Status(Frozen):
    """A breaker or a gate as operators and relays see it. Times are seconds since the epoch."""

    version: int = 1
    name: str
    state: State = State.CLOSED
    guard: str
    route: str
    key: str | None = None
    since: float = 0.0
    outage_began: float | None = None
    cause: Fault | None = None
    instead: str = ""
    # While half-open, when the probe's lease ends.
    next_probe: float | None = None
    lock: Lock | None = None
    shadow: bool = False
    totals: Totals = Totals()
    # The part of the totals that belongs to the present outage, if there is one.
    outage: Totals | None = None
    parked: int = 0
    usual_latency: float | None = None
    streak: int = 0
    required_streak: int = 0
    # Its latest calls failed as if by their callers' fault, which is no part of the streak.
    is_suspected: bool = False
    # The workers that fail where others may not.
    ailing: tuple[Ailment, ...] = ()
    generation: int = 0
    changes: tuple[Change, ...] = ()
    # These two are a whole guard's, and are shown under the name of its gate.
    falling_back: FallingBack | None = None
    gateless: bool = False
    # It opened on the failures of the provider's other routes, and has had none of its own.
    second_hand: bool = False
    # Of a whole route: how many keys it counts the successes of.
    counted_keys: int = 0
    # No memo holds these two. The latest incident comes first; `routes` are a provider's.
    incidents: tuple[Outage, ...] = ()
    routes: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def of(cls, identity: Identity) -> "Status":
        return cls(name=identity.name, **identity.model_dump(exclude={"indexed", "is_covered"}))

    @property
    def callers_get(self) -> str:
        """An operator's lock-out also withholds what the route has put in the cache."""
        if not (self.state is State.LOCKED_OUT and self.lock and self.lock.by_operator):
            return self.instead
        others = "another route's cached answer, else " if self.instead.startswith("route ") else ""
        return self.instead.replace(f"{STALE_ANSWER}, else ", others)

    @property
    def later_routes(self) -> list[str]:
        """Those that `instead` names. A cover calls them models."""
        return re.findall(r"(?:route|model) (.+?), else ", self.instead)

    @property
    def condition(self) -> str:
        """The state, unless that would say "closed" of a guard in an outage."""
        is_hidden = self.falling_back is not None and self.state is State.CLOSED
        return "falling_back" if is_hidden else str(self.state)

    @property
    def reason(self) -> str | None:
        cause = self.cause or (self.falling_back.cause if self.falling_back else None)
        return cause.reason if cause else None

    def for_memo(self) -> "Status":
        """With only the latest entry of the record, and the one that led to this state."""
        latest = self.changes[-1:]
        effective = [each for each in self.changes if each.took_effect][-1:]
        changes = tuple(dict.fromkeys([*effective, *latest]))
        return self.but(changes=changes, incidents=(), routes={})
