"""One attempt, from the workflow's side: an activity, with Temporal's own retries off."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import Priority, RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, TimeoutError, TimeoutType

from recloser.breakers.base import names
from recloser.breakers.base.budget import Cost
from recloser.breakers.base.faults import Fault, Outcome
from recloser.breakers.base.text import brief, markdown
from recloser.breakers.call.plan import AttemptRequest, AttemptResult, ForeignOutcome, RoutePlan
from recloser.breakers.call.step import UNGUARDED
from recloser.breakers.call.timing import share_of
from recloser.breakers.spec.guard import GuardSpec
from recloser.temporal.wire import AttemptOutput, is_unknown_there, taken_apart
from recloser.workflows.run.asking import ask_for_output, raise_if_fatal
from recloser.workflows.run.run import REQUEST, Run
from recloser.workflows.run.scope import outside_tasks
from recloser.workflows.run.throttle import SENT_BYTES, Throttle

_ONCE = RetryPolicy(maximum_attempts=1)
# The relay ends an attempt on time. Temporal's time-outs are for a relay that is not there.
_ADMISSION_SECONDS = 5.0


async def attempt(
    spec: GuardSpec,
    route: RoutePlan,
    request: AttemptRequest,
    args: Sequence[Any],
    heartbeat: Sequence[Any],
) -> AttemptOutput:
    """`heartbeat` is the details that the route's last try left."""
    throttle = Run.current(spec.name).throttle
    if route.is_foreign:
        return await _foreign(spec, route, request, args, throttle)
    if heartbeat or spec.options:
        # Each detail is a payload of its own, as in a heartbeat: it need not be JSON.
        carried = [{"details": len(heartbeat), "guard": spec.reference}, *heartbeat]
        # Were there as many arguments as parameters, Temporal would give these a type.
        carried += [None] * (len(args) + len(carried) == route.arity)
        request, args = request.but(carried=len(carried)), [*args, *carried]
    token = REQUEST.set(request)
    try:
        handle = _start(spec, route, request, args, route.timeout + _ADMISSION_SECONDS)
    finally:
        REQUEST.reset(token)
    try:
        raw = await handle
    except ActivityError as error:
        throttle.attempt_ended()
        if request.rules < 2 or not is_unknown_there(error.cause):
            raise_if_fatal(error)
        output = AttemptOutput.from_error(error.cause) or _unreported(error, request)
        if output.result.source == "raised":
            return replace(output, error=_caused_by(output.error, error))
        return output
    throttle.attempt_ended()
    payload = workflow.payload_converter().to_payload(raw)
    return AttemptOutput.unpack(payload) or _unguarded(spec, route, request, payload)


def _start(
    spec: GuardSpec, route: RoutePlan, request: AttemptRequest, args: Sequence[Any], seconds: float
) -> workflow.ActivityHandle[RawValue]:
    grace = request.grace + min(1.0, 0.1 * request.allowance)
    longest_wait = max(route.timeout, 10.0) if request.rules < 2 else None
    return workflow.start_activity(
        route.activity,
        args=args,
        result_type=RawValue,
        task_queue=route.task_queue,
        summary=markdown(f"{request.guard} → {route.name}"),
        retry_policy=_ONCE,
        priority=spec.priority or Priority.default,
        schedule_to_close_timeout=timedelta(seconds=request.allowance + grace),
        schedule_to_start_timeout=timedelta(seconds=longest_wait) if longest_wait else None,
        start_to_close_timeout=timedelta(seconds=seconds),
        heartbeat_timeout=timedelta(seconds=route.heartbeat) if route.heartbeat else None,
    )


def _caused_by(cause: BaseException | None, error: ActivityError) -> ActivityError:
    """The error as it would have been with no relay in between."""
    facts = ("scheduled_event_id", "started_event_id", "identity", "activity_type", "activity_id")
    same = {name: getattr(error, name) for name in (*facts, "retry_state")}
    unwrapped = ActivityError(error.message, **same)
    unwrapped.__cause__ = cause
    return unwrapped


async def _foreign(
    spec: GuardSpec,
    route: RoutePlan,
    request: AttemptRequest,
    args: Sequence[Any],
    throttle: Throttle,
) -> AttemptOutput:
    which = spec.reference, route.activity, request.to_wire()
    admitted = await ask_for_output(names.ADMIT_ACTIVITY, *which, *args)
    if admitted.result != AttemptResult():
        throttle.take(_share((admitted.stale or admitted).payload))
        return admitted
    began, failure = workflow.time(), None
    outcome = ForeignOutcome(admission=admitted.value(workflow.payload_converter(), Any), seconds=0)
    value: Any = None
    seconds = share_of(request.allowance, route.timeout, request.later)
    with outside_tasks():  # the guard has reserved for it, so a cover must not
        handle = _start(spec, route, request, args, seconds)
    try:
        value = await handle
    except ActivityError as error:
        raise_if_fatal(failure := error)
        outcome, value = _how_it_failed(outcome, error, request)
    outcome = outcome.but(seconds=workflow.time() - began)
    throttle.attempt_ended()
    await throttle.room()
    throttle.take(_share(value.payload if failure is None else None))  # it goes in a marker
    output = await ask_for_output(names.JUDGE_ACTIVITY, *which, outcome.to_wire(), value, *args)
    return replace(output, error=failure) if output.result.source == "raised" else output


def _share(payload: Payload | None) -> float:
    return payload.ByteSize() / SENT_BYTES if payload else 0.0


def _how_it_failed(
    outcome: ForeignOutcome, error: ActivityError, request: AttemptRequest
) -> tuple[ForeignOutcome, Sequence[Any]]:
    cause = error.cause
    if isinstance(cause, ApplicationError) and not is_unknown_there(cause):
        raised, details = taken_apart(cause)
        return outcome.but(error=raised), details
    result = _unreported(error, request).result
    was_lost = result.fault is not None and result.fault.code == "worker_lost"
    return outcome.but(
        fault=Fault.of("timeout") if was_lost else result.fault, cost=result.cost
    ), ()


def _unguarded(
    spec: GuardSpec, route: RoutePlan, request: AttemptRequest, payload: Payload
) -> AttemptOutput:
    """No relay saw this answer. Its type, at least, can be checked."""
    queue = route.task_queue or workflow.info().task_queue
    warning = (
        f"A worker on task queue {queue!r} ran {route.activity} without RecloserPlugin, "
        "so no breaker or noop test saw it"
    )
    workflow.logger.warning("guard %r: %s", spec.name, warning)
    result = AttemptResult(cost=request.reserved)
    fault = spec.validated(route.name, workflow.payload_converter().from_payload(payload))
    if isinstance(fault, Fault):
        return AttemptOutput(result.but(fault=fault.but(message=f"{fault.message}. {warning}")))
    result = result.but(source="route", route=route.name, note=UNGUARDED, note_message=warning)
    return AttemptOutput(result, payload)


def _unreported(error: ActivityError, request: AttemptRequest) -> AttemptOutput:
    """An attempt that no relay reported on."""
    cause = error.cause
    heartbeat: Sequence[Any] = ()
    words = cause.message if isinstance(cause, ApplicationError) else ""
    if isinstance(cause, TimeoutError):
        never_began = cause.type is TimeoutType.SCHEDULE_TO_START or not error.started_event_id
        fault = Fault.of("no_worker" if never_began else "worker_lost")
        if not never_began and cause.type is TimeoutType.SCHEDULE_TO_CLOSE:
            fault = Fault.of("deadline", "The attempt's time ran out before its worker reported")
        heartbeat = cause.last_heartbeat_details if request.rules > 1 else ()
    elif is_unknown_there(cause) if request.rules > 1 else "is not registered" in words:
        fault = Fault.of("unknown_route", brief(words))
    elif isinstance(cause, ApplicationError) and cause.message == "Failed decoding arguments":
        problem = f"The arguments do not fit the activity: {brief(cause.cause, 200)}"
        return AttemptOutput(AttemptResult(fault=Fault.of("bad_request", problem)))
    else:
        doubt = "No relay judged it: does its worker have RecloserPlugin?"
        workflow.logger.warning("guard %r: an attempt failed. %s", request.guard, doubt)
        fault = Fault.of("unclassified", f"{brief(cause, 180)}. {doubt}")
    cost = Cost() if fault.outcome is Outcome.REFUSED else request.reserved
    return AttemptOutput(AttemptResult(fault=fault, cost=cost), heartbeat=heartbeat)
