"""The calls of one run that wait for a breaker, and the signals that end their wait."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from temporalio import workflow

from recloser.breakers import names
from recloser.breakers.records import ParkedCall, ParkOrder
from recloser.breakers.text import markdown
from recloser.workflows.journal import Journal

_DONE = {
    "retry": "tries again",
    "fallback": "takes the fallback",
    "answer": "takes the answer",
    "abandon": "is abandoned",
}


@dataclass
class Spot:
    call: ParkedCall
    # Returns the order with its answer validated, or raises ValueError to turn it down.
    check: Callable[[ParkOrder], ParkOrder]
    order: ParkOrder | None = None
    awaited: str | None = None

    async def wait(self, seconds: float) -> None:
        """Until a breaker wakes it, an order comes, or the time is up."""
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: self.awaited is None or self.order is not None,
                timeout=max(0.001, seconds),
                timeout_summary=f"Parked: {markdown(self.call.guard)}",
            )


class ParkingLot:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._spots: dict[str, Spot] = {}
        self._is_open = False

    def open(self) -> None:
        """Take signals from now on. One sent earlier arrives now, and finds nothing parked."""
        if not self._is_open:
            self._is_open = True
            workflow.set_signal_handler(names.WAKE_SIGNAL, self._wake)
            workflow.set_signal_handler(names.RECOVER_SIGNAL, self._recover)

    @contextlib.contextmanager
    def holding(self, spot: Spot) -> Iterator[None]:
        self._spots[spot.call.call] = spot
        self._show()
        try:
            yield
        finally:
            del self._spots[spot.call.call]
            if is_live():
                self._show()

    def _show(self) -> None:
        self._journal.parked(tuple(spot.call for spot in self._spots.values()))

    def _wake(self, *payloads: Any) -> None:
        for spot in self._spots.values():
            if spot.awaited in payloads:
                spot.awaited = None

    def _recover(self, *payloads: Any) -> None:
        order = ParkOrder.read(payloads[0] if payloads else None)
        meant = [spot for id, spot in self._spots.items() if order.call in ("", id)]
        if order.action is None:
            problem = 'Send "retry", "fallback", "abandon" or {"answer": ...}'
            self._journal.acknowledge(order.id, False, problem)
        elif not meant:
            self._journal.acknowledge(order.id, False, f"{order.action}: no such call is parked")
        for spot in meant if order.action else ():
            try:
                spot.order = spot.check(order)
            except ValueError as error:
                self._journal.acknowledge(order.id, False, f"{order.action}: {error}")
            else:
                done = f"the call to {spot.call.guard} {_DONE[str(order.action)]}"
                self._journal.acknowledge(order.id, True, done)


def is_live() -> bool:
    """False while the SDK tears down a run that it has dropped from its cache."""
    return workflow.in_workflow() and not isinstance(sys.exception(), GeneratorExit)
