"""The tasks that enclose a call, as the call sees them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

from recloser.breakers.base.budget import Cost, Ledger, Reservation
from recloser.breakers.call.plan import Plan, RoutePlan
from recloser.breakers.call.shares import Account
from recloser.breakers.call.state import Fitted
from recloser.breakers.conversation.compression import answer_tokens
from recloser.breakers.conversation.context import ends_clipped, is_conversation, was_cut
from recloser.breakers.limits.sharing import Pool
from recloser.breakers.task.records import CallRecord
from recloser.workflows.run.line import WaitingLine


class EnclosingTask(Protocol):
    account: Account
    line: WaitingLine

    @property
    def pool(self) -> Pool | None: ...

    @property
    def stopped(self) -> str | None:
        """Why the task makes no more requests."""

    def go_on(self) -> None: ...

    def read(self, guard: str, argument: Any) -> Callable[[Any], None] | None:
        """Look for tools' uses in a call's argument. What this returns reads its answer."""

    def take_nudge(self) -> str | None:
        """What the next model must be told about a loop."""

    def called(self, call: CallRecord, role: str | None, value: Any) -> None: ...

    async def fitted(
        self, messages: Sequence[Any], route: RoutePlan, size: int, rules: int
    ) -> tuple[Sequence[Any], int]:
        """The messages as they fit a context of this size, and their tokens."""


@dataclass(frozen=True)
class Scope:
    # From the inside out.
    tasks: tuple[EnclosingTask, ...] = ()

    @staticmethod
    def current() -> "Scope":
        scope = SCOPE.get() or Scope()
        return scope() if callable(scope) else scope

    @property
    def accounts(self) -> tuple[Account, ...]:
        return tuple(task.account for task in self.tasks)

    @property
    def limits_dollars(self) -> bool:
        return any(account.ledger.budget.usd is not None for account in self.accounts)

    def ledgers(self, plan: Plan) -> tuple[Ledger, ...]:
        return tuple(each.whole if plan.sees_covers else each.ledger for each in self.accounts)

    @property
    def stopped(self) -> str | None:
        return next((task.stopped for task in self.tasks if task.stopped), None)

    def go_on(self) -> None:
        for task in self.tasks:
            if task.stopped:
                task.go_on()

    def take_nudge(self) -> str | None:
        return next(filter(None, [task.take_nudge() for task in self.tasks]), None)

    def reserve(self, reservation: Reservation) -> None:
        for account in self.accounts:
            account.ledger = account.ledger.reserve(reservation)

    def settle(self, reservation: Reservation, cost: Cost | None) -> None:
        for account in self.accounts:
            account.ledger = account.ledger.settle(reservation, cost)

    def called(self, call: CallRecord, role: str | None, value: Any) -> None:
        if self.tasks:
            self.tasks[0].called(call, role, value)

    async def fitted(self, argument: Any, route: RoutePlan, rules: int) -> tuple[Any, Fitted]:
        """A conversation and `max_tokens` as they fit the context; anything else as it is."""
        if not (self.tasks and route.context and is_conversation(argument)):
            return argument, Fitted(most_tokens=route.max_tokens)
        sent, tokens = await self.tasks[0].fitted(argument, route, route.context, rules)
        return sent, Fitted(
            most_tokens=answer_tokens(route, route.context, tokens),
            was_cut=was_cut(argument, sent),
            was_clipped=ends_clipped(sent),
        )


# A handler's is a function, since the task that it joins may begin after it.
SCOPE: ContextVar[Scope | Callable[[], Scope] | None] = ContextVar("recloser_scope", default=None)


@contextmanager
def outside_tasks() -> Iterator[None]:
    """For bookkeeping, which a spent budget must not stop."""
    before = SCOPE.get()
    SCOPE.set(Scope())
    try:
        yield
    finally:
        SCOPE.set(before)
