"""What a whole `recloser run` spends. Each attempt reserves its worst case before it begins.

It is no `Limit`: its count lives beside the output, whatever the server, and a row that it refuses
stays undone rather than falling back.
"""

from collections.abc import Callable
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from recloser.breakers.base.budget import Budget, Cost, Ledger, Reservation, Spent
from recloser.breakers.call.plan import AttemptRequest, AttemptResult
from recloser.breakers.views.pages import dollars
from recloser.temporal.wire import MISUSE, AttemptOutput, request_in


class BatchSpending:
    """`book` is told what would stand as spent, were the process killed now."""

    def __init__(self, budget: float | None, spent: float, book: Callable[[float], None]) -> None:
        self.budget, self._book = budget, book
        self._ledger = Ledger(budget=Budget(usd=budget), began=0, spent=Spent(usd=spent))
        self._dearest: dict[str, float] = {}
        self._largest: float | None = None
        # Why the run must stop, once an attempt does not fit even by itself.
        self.shortfall = ""
        # The workflows that were failed for want of room.
        self.turned_away: set[str] = set()

    @property
    def spent(self) -> float:
        return self._ledger.spent.usd or 0.0

    def has_room(self, running: int) -> bool:
        """Whether one more call is likely to fit. This only spares calls that `reserve` refuses."""
        if self.budget is None or not running:
            return True
        if self._largest is None or any(hold.unknown for hold in self._ledger.holds):
            return False
        return self.spent + (running + 1) * self._largest <= self.budget

    def reserve(self, request: AttemptRequest) -> Reservation | None:
        usd, route = request.reserved.usd, request.priced_as
        if usd is None and self.budget is not None:
            self.shortfall = (
                f"the price of {request.route} is unknown, and --budget needs it; "
                "pass Model(price=(input, output)), in dollars a million tokens"
            )
            return None
        usd = max(usd or 0.0, self._dearest.get(route, 0.0))
        hold = Reservation(
            usd=usd,
            is_costless=not usd and not request.is_unbounded,
            open_ended=not usd,
            unknown=route if request.is_unbounded and route not in self._dearest else "",
        )
        self._largest = max(usd, self._largest or 0.0)
        if self._ledger.exceeded_by(hold, now=0):
            self.shortfall = (
                f"--budget leaves too little for the next attempt, which may cost {dollars(usd)}"
            )
        if self._ledger.exceeded_by(hold, now=0, with_holds=True):
            return None
        self._keep(self._ledger.reserve(hold))
        return hold

    def settle(
        self, request: AttemptRequest, hold: Reservation, result: AttemptResult | None
    ) -> None:
        """With no result, nobody knows what the attempt cost, so its reservation stands."""
        usd = (result.cost.usd if result else hold.usd) or 0.0
        if result and request.is_taught_by(result):
            self._dearest[request.priced_as] = max(usd, self._dearest.get(request.priced_as, 0.0))
            self._largest = max(usd, self._largest or 0.0)
        self._keep(self._ledger.settle(hold, Cost(usd=usd)))

    def _keep(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._book(self.spent + sum(hold.usd or 0.0 for hold in ledger.holds))


class Meter(Interceptor):
    """Stands before the relay, so it sees every attempt that this process makes."""

    def __init__(self, spending: BatchSpending) -> None:
        self._spending = spending

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Metered(next, self._spending)


class _Metered(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, spending: BatchSpending) -> None:
        super().__init__(next)
        self._spending = spending

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        if (request := request_in(input.headers)) is None:
            return await self.next.execute_activity(input)
        if (hold := self._spending.reserve(request)) is None:
            # A refusal would lead to the fallback. The row must stay undone instead.
            self._spending.turned_away.add(activity.info().workflow_id or "")
            raise ApplicationError(
                "The budget of `recloser run` has no room for this attempt",
                type=MISUSE,
                non_retryable=True,
                category=ApplicationErrorCategory.BENIGN,
            )
        output = None
        try:
            raw = await self.next.execute_activity(input)
            output = AttemptOutput.unpack(raw.payload)
            return raw
        except Exception as error:
            output = AttemptOutput.from_error(error)
            raise
        finally:
            self._spending.settle(request, hold, output.result if output else None)
