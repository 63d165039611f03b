"""One attempt, from the workflow's side: an activity, with Temporal's own retries off."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, TimeoutError, TimeoutType

from recloser.activities.wire import Parcel, failure_in
from recloser.breakers.budget import Cost
from recloser.breakers.faults import Fault, Outcome
from recloser.breakers.plan import Report, RoutePlan, Ticket
from recloser.breakers.text import brief, markdown
from recloser.workflows.run import TICKET, raise_if_fatal

_ONCE = RetryPolicy(maximum_attempts=1)
_HEARTBEAT_TIMEOUT = timedelta(seconds=8)
# The relay ends an attempt on time. Temporal's time-outs are for a relay that is not there.
_ADMISSION_SECONDS = 5.0
_SHORTEST_QUEUE_WAIT = 10.0

UNGUARDED = "unguarded"


async def attempt(
    route: RoutePlan, ticket: Ticket, args: Sequence[Any]
) -> tuple[Parcel, Parcel | None]:
    """What came of the attempt, and a stale answer if the worker has one."""
    grace = min(1.0, 0.1 * ticket.allowance)
    TICKET.set(ticket)
    try:
        handle = workflow.start_activity(
            route.activity,
            args=args,
            result_type=RawValue,
            task_queue=route.task_queue,
            summary=markdown(f"{ticket.guard} → {route.name}"),
            retry_policy=_ONCE,
            schedule_to_close_timeout=timedelta(seconds=ticket.allowance + grace),
            schedule_to_start_timeout=timedelta(seconds=max(route.timeout, _SHORTEST_QUEUE_WAIT)),
            start_to_close_timeout=timedelta(seconds=route.timeout + _ADMISSION_SECONDS),
            heartbeat_timeout=_HEARTBEAT_TIMEOUT,
        )
    finally:
        TICKET.set(None)
    try:
        raw = await handle
    except ActivityError as error:
        raise_if_fatal(error)
        report, stale = failure_in(error.cause) or (_unreported(error, ticket), None)
        return Parcel(report), stale
    payload = workflow.payload_converter().to_payload(raw)
    if parcel := Parcel.unpack(payload):
        return parcel, None
    unguarded = Report(source="route", route=route.name, cost=ticket.reserved, note=UNGUARDED)
    return Parcel(unguarded, payload), None


def unguarded_warning(route: RoutePlan) -> str:
    queue = route.task_queue or workflow.info().task_queue
    return (
        f"A worker on task queue {queue!r} ran {route.activity} without RecloserPlugin, "
        "so no breaker or noop test saw it"
    )


def _unreported(error: ActivityError, ticket: Ticket) -> Report:
    """An attempt that no relay reported on."""
    cause = error.cause
    if isinstance(cause, TimeoutError):
        never_began = cause.type is TimeoutType.SCHEDULE_TO_START or not error.started_event_id
        fault = Fault.of("no_worker" if never_began else "worker_lost")
        if not never_began and cause.type is TimeoutType.SCHEDULE_TO_CLOSE:
            fault = Fault.of("deadline", "The attempt's time ran out before its worker reported")
    elif isinstance(cause, ApplicationError) and "is not registered" in cause.message:
        fault = Fault.of("unknown_route", brief(cause.message))
    elif isinstance(cause, ApplicationError) and cause.message == "Failed decoding arguments":
        problem = f"The arguments do not fit the activity: {brief(cause.cause, 200)}"
        return Report(fault=Fault.of("bad_request", problem))
    else:
        problem = f"{brief(cause, 180)}. No relay judged it: does its worker have RecloserPlugin?"
        workflow.logger.warning("guard %r: %s", ticket.guard, problem)
        fault = Fault.of("unclassified", problem)
    return Report(fault=fault, cost=Cost() if fault.outcome is Outcome.REFUSED else ticket.reserved)
