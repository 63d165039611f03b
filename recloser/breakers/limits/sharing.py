"""One budget for a tree of workflows: what a child inherits, and what it tells the owner."""

from recloser.breakers.base.budget import Budget, Ledger, Spent
from recloser.breakers.base.values import Frozen
from recloser.breakers.call.plan import Plan
from recloser.breakers.limits.limit import Terms, Unit

_UNITS: dict[str, Unit] = {"usd": "usd", "tokens": "tokens", "attempts": "requests"}


class Pool(Frozen):
    """A shared task's budget. Each amount is a cap that never turns."""

    id: str
    owner: str
    budget: Budget
    began: float
    # What the task had spent when it was first shared.
    before: Spent = Spent()

    @property
    def terms(self) -> tuple[Terms, ...]:
        return tuple(
            Terms(
                name=f"task:{self.id}:{name}",
                unit=unit,
                amount=max(0.0, amount - (getattr(self.before, name) or 0.0)),
                owner=self.owner,
            )
            for name, unit in _UNITS.items()
            if (amount := getattr(self.budget, name)) is not None
        )

    @property
    def clock(self) -> Ledger:
        return Ledger(budget=Budget(time=self.budget.time), began=self.began)


class Inheritance(Frozen):
    version: int = 1
    pools: tuple[Pool, ...] = ()
    # The nearest workflow above with a dollar budget, if that budget is not shared.
    escapes: str | None = None

    def problem(self, plan: Plan) -> str | None:
        """What is wrong with calling this guard in a child that has no task of its own."""
        is_paid = any(route.is_model or route.max_usd for route in plan.routes)
        if self.escapes is None or not is_paid:
            return None
        return (
            f"guard {plan.guard!r} would spend outside the dollar budget of workflow "
            f"{self.escapes[:100]!r}, which started this one. Write Task(budget, shared=True) "
            "there, or give this workflow a Task of its own"
        )


class ChildSpending(Frozen):
    """What a workflow has spent since it last said so."""

    version: int = 1
    workflow_id: str
    pools: tuple[str, ...]
    spent: Spent
