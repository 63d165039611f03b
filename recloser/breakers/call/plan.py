"""What passes between a workflow and the relay.

A plan is recorded once in a run's history, so that changing a guard never changes what a
running workflow decides. A request goes with each attempt, and a result comes back.
"""

import math
from collections.abc import Sequence
from operator import not_
from typing import Any, Literal

from pydantic import Field

from recloser.breakers.base.budget import Budget, Cost, Ledger, Reservation
from recloser.breakers.base.faults import Fault
from recloser.breakers.base.values import Frozen
from recloser.breakers.limits.limit import Terms

# The edition of the rules that workflows run. A plan records it, so old runs keep their own.
# 1: a fallback's answer may be of any type; a conversation may lose its system messages, and
#    neither that nor a cached answer is degraded; only a time-out, a lost worker or a no-op stops
#    a route that is not idempotent; a wait in the queue counts against the route's own time; a
#    worker that does not know the route is the only one asked; every waiting call has a timer,
#    and every refused call a marker and a memo; a task keeps compressed conversations whole.
RULES = 2

# The note that tells a model what was wrong with its last answer, with its framing.
_REPAIR_TOKENS = 520
_FEWEST_TOKENS = 16
# Where the user has not set `max_tokens`, a budget may lower it this far.
SHORTEST_ANSWER = 64
WITH_FILES = "+files"
# The key with which any part of a request asks for a write to the provider's cache.
CACHE_MARK = "cache_control"


class Tier(Frozen):
    """Rates for a request of more than `above` input tokens, in dollars a million."""

    above: int
    input: float
    # For an argument that asks the provider to cache it.
    caching_input: float
    output: float


class RoutePlan(Frozen):
    name: str
    activity: str
    timeout: float
    task_queue: str | None = None
    idempotent: bool = True
    heartbeat: float | None = 8.0
    max_usd: float | None = None
    reserved_tokens: int = 0
    is_costless: bool = False
    # Nothing that we can send bounds its bill, so what it has really cost is reserved.
    is_unbounded: bool = False
    # No relay runs beside it, so the workflow's own worker admits and judges it.
    is_foreign: bool = False
    arity: int | None = None
    # The rest is for models only.
    max_tokens: int | None = None
    is_elastic: bool = False
    # The most that one image costs. Without it, an attachment's base64 counts as text.
    image_tokens: int | None = None
    price: tuple[float, float] | None = None
    # From the shortest request up. Without them, `price` holds for every request.
    tiers: tuple[Tier, ...] = Field(default=(), exclude_if=not_)
    context: int | None = None
    overhead: int = 0

    @property
    def is_model(self) -> bool:
        return self.max_tokens is not None

    def worst_case(
        self,
        input_bytes: int,
        *,
        repair: bool = False,
        caches: bool = False,
        granted: int | None = None,
    ) -> Reservation:
        """An elastic route needs only the shortest answer, until it is `granted` more tokens."""
        if self.is_costless:
            return Reservation(is_costless=True)
        if self.max_tokens is None:
            usd, is_unbounded = self.max_usd or 0.0, self.max_usd is None
            return Reservation(usd=usd, tokens=self.reserved_tokens, open_ended=is_unbounded)
        tokens_out = (granted or SHORTEST_ANSWER) if self.is_elastic else self.max_tokens
        tokens_in = self._tokens_in(input_bytes, repair)
        rates = self.rates(input_bytes, repair=repair, caches=caches)
        price = rates and (tokens_in * rates[0] + tokens_out * rates[1]) / 1e6
        return Reservation(usd=price, tokens=tokens_in + tokens_out)

    def rates(
        self, input_bytes: int, *, repair: bool = False, caches: bool = False
    ) -> tuple[float, float] | None:
        """The dearest input and output rates that such a request can reach."""
        tokens_in = self._tokens_in(input_bytes, repair)
        for tier in reversed(self.tiers):
            if tokens_in > tier.above:
                return tier.caching_input if caches else tier.input, tier.output
        return self.price

    def _tokens_in(self, input_bytes: int, repair: bool) -> int:
        # No tokenizer makes more than one token of a byte.
        return input_bytes + self.overhead + (_REPAIR_TOKENS if repair else 0)


class Plan(Frozen):
    version: int = 1
    rules: int = 1
    guard: str
    routes: tuple[RoutePlan, ...]
    budget: Budget
    # Whether the worker has a skip rule or a cache to consult.
    has_shortcuts: bool = False
    # Whether the output type has validators, which belong on the worker.
    has_validators: bool = False
    # The user set no time, so waiting behind their own other work takes none of it.
    is_patient: bool = False
    optional: bool = False
    park: float | None = None
    role: Literal["rewrite", "recall"] | None = None
    # Whether the search attributes are registered; setting one that is not wedges a workflow.
    indexed: bool = False
    lists_fallbacks: bool = False
    # Whether covered calls take room in its tasks. A cover may be added under a running workflow.
    sees_covers: bool = Field(default=False, exclude_if=not_)
    largest_payload: int | None = None
    # The dearest recent attempts that had no bound, or passed it, by `AttemptRequest.priced_as`.
    dearest: dict[str, Cost] = Field(default_factory=dict)
    # The leading routes whose breakers stopped traffic just then, and why.
    stopped: tuple[Fault, ...] = ()

    @property
    def unknown_price(self) -> str | None:
        """What is wrong with running this guard under a dollar budget, if anything is."""
        unpriced = [route.name for route in self.routes if route.is_model and route.price is None]
        if not unpriced:
            return None
        return (
            f"guard {self.guard!r}: the price of {', '.join(unpriced)} is unknown, and a dollar "
            "budget needs it; pass Model(price=(input, output)), in dollars a million tokens"
        )

    @property
    def never_fits(self) -> str | None:
        """What is wrong, if the guard's own budget covers no route even for an empty argument."""
        ledger = Ledger(budget=Budget(usd=self.budget.usd, tokens=self.budget.tokens), began=0)
        least = [route.worst_case(0) for route in self.routes]
        if not all(ledger.exceeded_by(each, now=0) for each in least):
            return None
        return (
            f"guard {self.guard!r}: its budget covers no attempt. {self.routes[0].name} reserves "
            f"at least ${least[0].usd or 0:.6f} and {least[0].tokens} tokens; raise the budget, "
            "or lower max_tokens or max_usd"
        )


class Deadline(Frozen):
    """How a task's deadline stands: the share that is gone, and the seconds left."""

    gone: float
    left: float

    @classmethod
    def nearest(cls, tasks: Sequence[Ledger], now: float) -> "Deadline | None":
        deadlines = [
            cls(gone=(now - each.began) / time if time else 1.0, left=each.began + time - now)
            for each in tasks
            if (time := each.budget.time) is not None
        ]
        return min(deadlines, key=lambda deadline: deadline.left, default=None)

    def is_near(self, usual_latency: float | None) -> bool:
        return self.gone > 0.8 or self.left < (usual_latency or 0.0)


class AttemptRequest(Frozen):
    version: int = 1
    rules: int = 1
    guard: str
    route: str
    call: str
    key: str | None = None
    # Which of this call's tries of the route it is, and how often workers have handed it back.
    number: int = 1
    hand_backs: int = 0
    # From `issued`, which is the server's time, `allowance` seconds are left for the queue, this
    # attempt, and the later routes with these time-outs.
    issued: float
    allowance: float
    later: tuple[float, ...] = ()
    # This much of its wait in the queue does not count.
    grace: float = 0.0
    # How many arguments follow the call's own. They have what a header must not hold: the call's
    # options, and the last try's heartbeat details.
    carried: int = 0
    # Where the text goes as it is written, and which of the call's attempts writes it.
    topic: str | None = None
    ordinal: int = 0
    # No relay has checked this call's skip rule, cache and gate yet.
    first: bool = False
    # The call holds no stale answer yet.
    wants_stale: bool = True
    # The breaker's generation that has already counted a failure of this call.
    counted_in: int | None = None
    # What the reservation and the context allow, whatever the route says by now.
    most_tokens: int | None = None
    # What each token of the answer reserves, where a cap may lower their number.
    token_usd: float | None = Field(default=None, exclude_if=lambda usd: usd is None)
    # What stands as spent if the real cost stays unknown.
    reserved: Cost = Cost()
    # The attempts whose real costs say most about this one's, and whether it has no other bound.
    priced_as: str = ""
    is_unbounded: bool = False
    deadline: Deadline | None = None
    without_schema: bool = False
    # The budgets of shared tasks that it draws on, and whether it has slept for a limit's sake.
    shared: tuple[Terms, ...] = Field(default=(), exclude_if=not_)
    has_waited: bool = Field(default=False, exclude_if=not_)
    # If the route is slow, the call can try the later ones first.
    may_move: bool = False

    def within(self, terms: Terms, room: float) -> "AttemptRequest":
        """With the longest answer that `room` in a cap covers, or else the shortest."""
        if self.token_usd is None or self.most_tokens is None or terms.unit == "requests":
            return self
        if not (each := terms.weight(Cost(usd=self.token_usd, tokens=1))):
            return self
        excess = math.ceil(((terms.weight(self.reserved) or 0.0) - room) / each)
        fewer = max(0, min(excess, self.most_tokens - SHORTEST_ANSWER))
        usd = self.reserved.usd and self.reserved.usd - fewer * self.token_usd
        reserved = self.reserved.but(usd=usd, tokens=self.reserved.tokens - fewer)
        return self.but(most_tokens=self.most_tokens - fewer, reserved=reserved)

    def settled(self, cost: Cost | None) -> Cost:
        """What an attempt cost. The reservation stands in for whatever is not known."""
        if cost is None:
            return self.reserved
        if cost.estimated and not cost.tokens:
            cost = cost.but(tokens=self.reserved.tokens)
        if cost.usd is None and self.reserved.usd is not None:
            return cost.but(usd=self.reserved.usd, estimated=True)
        return cost

    def is_taught_by(self, result: "AttemptResult") -> bool:
        """Whether later reservations must go by what this attempt cost."""
        cost, reserved = result.cost, self.reserved
        is_unknown = cost.estimated and cost.usd == reserved.usd
        if self.rules < 2 or is_unknown or not result.made_request:
            return False
        has_passed = (cost.usd or 0.0) > (reserved.usd or 0.0) or cost.tokens > reserved.tokens
        return has_passed or (self.is_unbounded and result.fault is None)

    def lesson(self, result: "AttemptResult") -> Cost:
        """What they must reserve. A long file within its estimate says nothing of other files."""
        cost, reserved = result.cost, self.reserved
        has_held = (cost.usd or 0.0) <= (reserved.usd or 0.0) and cost.tokens <= reserved.tokens
        return Cost() if has_held and self.priced_as.endswith(WITH_FILES) else cost

    def max_tokens(self, asked: int, seconds: float, usual_latency: float | None) -> int:
        """Fewer tokens as the deadline nears, so that the answer ends in time."""
        asked = min(asked, self.most_tokens or asked)
        if self.deadline is None or not self.deadline.is_near(usual_latency):
            return asked
        share = min(0.5, (1 - self.deadline.gone) / 0.4, seconds / (usual_latency or seconds))
        return min(asked, max(_FEWEST_TOKENS, int(asked * share)))


class RaisedError(Frozen):
    """An activity's exception, as Temporal would show it. Its details travel beside this."""

    type: str | None
    message: str
    non_retryable: bool = False
    details: int = 0


class ForeignOutcome(Frozen):
    """How an activity with no relay ended, as the workflow saw it."""

    version: int = 1
    admission: dict[str, Any]
    seconds: float
    error: RaisedError | None = None
    fault: Fault | None = None
    cost: Cost | None = None


class AttemptResult(Frozen):
    version: int = 1
    # "raised": the route raised an error that is the caller's business.
    source: Literal["route", "cache", "stale", "skip", "raised"] | None = None
    route: str | None = None
    model: str | None = None
    fault: Fault | None = None
    error: RaisedError | None = None
    cost: Cost = Cost()
    # The part of its request's `grace` that it used.
    excused: float = 0.0
    # The breaker now stops traffic, so that a retry would be refused.
    stopped: bool = False
    # The trouble may be this worker's own, so a retry may succeed on another.
    elsewhere: bool = False
    generation: int | None = None
    # Why the call was skipped, or the answer is less than whole.
    note: str | None = None
    note_message: str = ""
    # The payload is a snapshot, not the value's own JSON.
    is_snapshot: bool = False

    @property
    def made_request(self) -> bool:
        return self.source in ("route", "raised") if self.fault is None else self.fault.made_request
