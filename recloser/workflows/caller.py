"""Takes one call through its routes, as the recovery machine directs."""

import contextlib
from collections.abc import Sequence
from typing import Any

from temporalio import workflow

from recloser.activities.wire import Parcel, misuse
from recloser.breakers import recovery
from recloser.breakers.budget import Cost
from recloser.breakers.context import ends_clipped
from recloser.breakers.faults import Fault, Outcome
from recloser.breakers.hints import described
from recloser.breakers.plan import Plan, Report, Ticket
from recloser.breakers.receipts import Verdict
from recloser.breakers.recovery import Call
from recloser.breakers.reply import Reply
from recloser.breakers.spec import GuardSpec
from recloser.breakers.text import markdown
from recloser.workflows.attempts import UNGUARDED, attempt, unguarded_warning
from recloser.workflows.run import Run
from recloser.workflows.scope import Scope

_NO_RELAY = frozenset({"no_worker", "worker_lost", "unknown_route"})
_CLIPPED = "A tool result did not fit the context, so the model saw only its beginning"


def size_of(guard: str, what: str, values: Sequence[Any], largest: int | None) -> int:
    """Temporal would retry the workflow task for ever over a payload that it cannot take."""
    try:
        size = sum(len(each.data) for each in workflow.payload_converter().to_payloads(values))
    except Exception as error:
        raise misuse(f"guard {guard!r}: Temporal cannot carry {what}: {described(error)}") from None
    if largest is not None and size > largest:
        raise misuse(too_large(guard, what, size, largest))
    return size


def too_large(guard: str, what: str, size: int, largest: int) -> str:
    return (
        f"guard {guard!r}: {what} is too large for Temporal ({size:,} bytes, over {largest:,}); "
        "store it elsewhere, and pass a reference"
    )


class Caller:
    def __init__(
        self, spec: GuardSpec, plan: Plan, args: Sequence[Any], key: str | None, run: Run
    ) -> None:
        self.spec, self.args, self.key, self.run = spec, args, key, run
        self.scope = Scope.current()
        self.id = run.new_id()
        self.call = Call.begin(plan, 0, workflow.time())
        if plan.optional:
            self.call = recovery.sparing(self.call, self.scope.ledgers, workflow.time())
        self.stale: Parcel | None = None
        self.reached_relay = False
        self.spared: list[str] = []
        # For each route, the generation of its breaker that has counted a failure of this call.
        self._counted: dict[str, int | None] = {}
        self.stopped: set[str] = set()

    async def try_routes(self) -> Parcel | None:
        """An answer, a skip or a cached answer; None if the routes are exhausted."""
        self.stopped.clear()
        for refusal in self.call.plan.stopped:
            if self.call.ended or self.call.wait:
                break
            self.spared.append(self.call.route.name)
            self._failed(refusal, Report(stopped=True))
        while not self.call.ended:
            if self.call.wait:
                summary = markdown(f"{self.spec.name}: wait to retry {self.call.route.name}")
                await workflow.sleep(self.call.wait, summary=summary)
            parcel = await self._attempt()
            if parcel.report.fault is None:
                return parcel
            self._failed(parcel.report.fault, parcel.report)
        return None

    def note(self, outcome: Outcome, reason: str, message: str, verdict: Verdict) -> None:
        route = None if self.call.ended or outcome is Outcome.REFUSED else self.call.route.name
        self.call = recovery.noted(
            self.call, route, outcome, reason, message, verdict, workflow.time()
        )

    async def _attempt(self) -> Parcel:
        route, args, most_tokens = self.call.route, list(self.args), self.call.route.max_tokens
        if route.is_model and isinstance(args[0], list):
            args[0] = [each.message if isinstance(each, Reply) else each for each in args[0]]
        if route.is_model and self.scope.tasks and not self._is_sure_to_be_refused():
            args[0], most_tokens = await self.scope.fitted(args[0], route)
        size = size_of(self.spec.name, "the argument", args, self.call.plan.largest_payload)
        self.call = self.call.but(input_bytes=size)
        if refusal := await self._room():
            return Parcel(Report(fault=refusal))

        call, now = self.call, workflow.time()
        reservation = call.reservation
        ticket = Ticket(
            guard=self.spec.name,
            route=route.name,
            call=self.id,
            key=self.key,
            issued=now,
            allowance=recovery.allowance(call, self.scope.ledgers, now),
            first=not self.reached_relay,
            counted_in=self._counted.get(route.name),
            most_tokens=most_tokens,
            reserved=reservation.as_cost,
            deadline=self.scope.deadline,
            without_schema=any(fault.code == "schema_refused" for fault in call.faults),
        )
        self.scope.reserve(reservation)
        cost: Cost | None = ticket.reserved  # it stands if the call is cancelled
        try:
            parcel, stale = await attempt(
                route, ticket, [*args, call.repair] if route.is_model else args
            )
            if parcel.report.note == UNGUARDED:
                parcel = self._judged_here(parcel)
            cost = parcel.report.cost if parcel.report.made_request else None
        finally:
            self.scope.settle(reservation, cost)
        self.stale = stale or self.stale
        if parcel.report.source == "route":
            self.call = recovery.charged(self.call, parcel.report.cost)
            if route.is_model and isinstance(args[0], list) and ends_clipped(args[0]):
                self.note(Outcome.OK, "clipped", _CLIPPED, self.call.verdict)
        return parcel

    def _is_sure_to_be_refused(self) -> bool:
        """Then no summary is made, since that costs money."""
        least = self.call.but(input_bytes=0)
        return recovery.over_budget(least, self.scope.ledgers, workflow.time()) is not None

    async def _room(self) -> Fault | None:
        """Wait while only other calls' reservations are in the way."""

        def is_decided() -> bool:
            ledgers, now = self.scope.ledgers, workflow.time()
            held = recovery.exceeded(ledgers, self.call.reservation, now=now, with_holds=True)
            return held is None or recovery.over_budget(self.call, ledgers, now) is not None

        # Several waiters wake at once, and the first takes the money: so check again.
        while not is_decided():
            left = recovery.time_left((self.call.ledger, *self.scope.ledgers), workflow.time())
            with contextlib.suppress(TimeoutError):
                summary = markdown(f"{self.spec.name}: wait for other calls to settle")
                await workflow.wait_condition(
                    is_decided, timeout=max(left, 0.01), timeout_summary=summary
                )
        return recovery.over_budget(self.call, self.scope.ledgers, workflow.time())

    def _failed(self, fault: Fault, report: Report) -> None:
        route = self.call.route.name
        if report.route is not None and fault.code not in _NO_RELAY:
            self.reached_relay = True
        if fault.counts_against_breaker:
            self._counted[route] = report.generation
        if report.stopped:
            self.stopped.add(route)
            if self.call.at == 0:
                self.run.troubled.add((self.spec.name, self.key))
        if fault.code == "unknown_route":
            self.run.forget_plan(self.spec.name)
        self.call = recovery.failed(
            self.call,
            fault,
            report.cost,
            self.scope.ledgers,
            now=workflow.time(),
            jitter=self.run.chance.random(),
            stopped=report.stopped,
        )

    def _judged_here(self, parcel: Parcel) -> Parcel:
        """No relay saw this answer. Its type, at least, can be checked."""
        assert parcel.payload is not None
        route, warning = self.call.route, unguarded_warning(self.call.route)
        workflow.logger.warning("guard %r: %s", self.spec.name, warning)
        value = workflow.payload_converter().from_payload(parcel.payload)
        fault = self.spec.validated(route.name, value)
        if isinstance(fault, Fault):
            fault = fault.but(message=f"{fault.message}. {warning}")
            return Parcel(Report(fault=fault, cost=parcel.report.cost))
        self.note(Outcome.OK, UNGUARDED, warning, self.call.verdict)
        return parcel
