"""What a workflow records of its calls and tasks for operators, and the orders it takes."""

from typing import Any, Literal, TypeAlias, get_args

from pydantic import computed_field

from recloser.breakers.base.budget import Budget, Spent
from recloser.breakers.base.faults import Outcome
from recloser.breakers.base.text import brief
from recloser.breakers.base.values import Frozen
from recloser.breakers.call.receipts import Receipt, Source, verify
from recloser.breakers.circuit.status import State
from recloser.breakers.task.degradation import Score
from recloser.breakers.task.loops import Loop

Recovery: TypeAlias = Literal["retry", "fallback", "answer", "abandon"]

# How many of a workflow's parked calls its memo holds. A query gives them all.
LISTED_PARKED = 5
KEPT_ORDERS = 100


class CallRecord(Frozen):
    guard: str
    key: str | None = None
    at: float
    # None where the call ended in Unrecovered.
    source: Source | None
    route: str | None = None
    degraded: bool
    spent: Spent
    receipts: tuple[Receipt, ...]
    # It stands for this many calls, of which it is the last.
    count: int = 1

    def repeats(self, other: "CallRecord") -> bool:
        """Whether it ended like the other, and either made no request or ended with it."""
        ends = [(e.guard, e.source, e.route, [r.reason for r in e.receipts]) for e in (self, other)]
        return ends[0] == ends[1] and (not self.spent.attempts or self.at == other.at)

    @property
    def reason(self) -> str:
        """Why the first route was given up."""
        reasons = [each.reason for each in self.receipts if each.route == self.receipts[0].route]
        return reasons[-1] if reasons else ""

    @property
    def was_gated(self) -> bool:
        return any((r.outcome, r.reason) == (Outcome.REFUSED, "gate_open") for r in self.receipts)

    @property
    def was_limited(self) -> bool:
        refusals = (each.reason for each in self.receipts if each.outcome is Outcome.REFUSED)
        return any(reason in ("over_limit", "paced") for reason in refusals)

    @property
    def found_nothing(self) -> bool:
        """Whether every route worked, and had nothing to give."""
        return all(receipt.outcome is Outcome.NOOP for receipt in self.receipts)


class TaskRecord(Frozen):
    budget: Budget
    spent: Spent
    held: Spent
    score: Score
    # The share of the model's context that the latest conversation filled, where that is known.
    context_fill: float | None = None
    degraded_at: float | None = None
    degraded_why: str = ""
    loops: tuple[Loop, ...] = ()


class Entry(Frozen):
    """One write to a workflow's memo. Its history keeps them all, for `recloser explain`."""

    version: int = 1
    call: CallRecord | None = None
    task: TaskRecord | None = None


class ParkedCall(Frozen):
    version: int = 1
    workflow_id: str
    call: str
    guard: str
    key: str | None
    since: float
    until: float
    reason: str
    service: str = ""


class ParkOrder(Frozen):
    """What an operator tells parked calls to do. `action` is None if it could not be read."""

    action: Recovery | None
    answer: Any = None
    # The one call that is meant; all of the workflow's if it is empty.
    call: str = ""
    reason: str = ""
    operator: str = ""
    id: str = ""

    @classmethod
    def read(cls, payload: object) -> "ParkOrder":
        fields: Any = payload if isinstance(payload, dict) else {"action": payload or "retry"}
        action = fields.get("action", "answer" if "answer" in fields else "retry")
        is_whole = action in get_args(Recovery) and (action != "answer" or "answer" in fields)
        words = {name: fields.get(name) or "" for name in ("call", "reason", "operator", "id")}
        return cls(
            action=action if is_whole else None,
            answer=fields.get("answer"),
            **{name: brief(value, 200) for name, value in words.items()},
        )


class Acknowledgement(Frozen):
    order: str
    took_effect: bool
    message: str


class RunStatus(Frozen):
    version: int = 1
    calls: tuple[CallRecord, ...] = ()
    tasks: tuple[TaskRecord, ...] = ()
    parked: tuple[ParkedCall, ...] = ()
    orders: tuple[Acknowledgement, ...] = ()


class Explanation(Frozen):
    """Why a workflow's calls failed or degraded. Calls that went well leave no record."""

    workflow_id: str
    state: str
    calls: tuple[CallRecord, ...]
    tasks: tuple[TaskRecord, ...]
    parked: tuple[ParkedCall, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verified(self) -> bool:
        """Whether every call's chain of receipts is whole."""
        return all(verify(call.receipts) for call in self.calls)


class Effect(Frozen):
    """What came of a signal. `took_effect` is None if it was sent, but no worker confirmed it."""

    name: str
    took_effect: bool | None
    message: str
    state: State | None = None

    @classmethod
    def unconfirmed(cls, name: str) -> "Effect":
        return cls(name=name, took_effect=None, message="sent, but no worker has confirmed it")
