"""Reading a breaker's or a gate's status from a memo, which needs no worker and writes nothing.

The latest run's memo is not always the one that counts. A terminated run's counts while it holds
a lock-out. A run that Temporal's Reset began shows the past, until it has taken over.
"""

import re
import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from typing import Any, get_args

from temporalio import activity
from temporalio.api.enums.v1 import WorkflowTaskFailedCause
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import (
    Client,
    WorkflowExecution,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
)
from temporalio.service import RPCError, RPCStatusCode
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_fixed

from recloser.breakers.base import names
from recloser.breakers.circuit.state import Handover
from recloser.breakers.circuit.status import Action, Order, Status
from recloser.temporal.services import service_of, workflow_for

RPC_TIMEOUT = timedelta(seconds=5)
# Of a control workflow's task. A busy worker needs over Temporal's 10 s to replay one and take in
# its backlog. But a worker that dies in mid-task holds the workflow up for this long.
TASK_TIMEOUT = timedelta(seconds=30)
CONTROL_WORKFLOWS = f"WorkflowType IN ('{names.BREAKER_WORKFLOW}', '{names.SCORECARD_WORKFLOW}')"
_RESET = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_RESET_WORKFLOW
_LATEST_RUNS = 10


async def read_status(client: Client, name: str) -> Status | None:
    run = await latest_run(client, workflow_for(client, name))
    if run is None:
        return await _inherited(client, name) if service_of(client) else None
    return await _status_of(client, run)


async def _inherited(client: Client, name: str) -> Status | None:
    """Giving a service a name must lift none of the lock-outs from before it had one."""
    if (run := await latest_run(client, names.workflow_id(name))) is None:
        return None
    try:
        await run.memo()
    except Exception:  # it has another codec, and so is another service's
        return None
    status = await _status_of(client, run)
    return status if status and _is_locked(status) else None


async def latest_run(client: Client, workflow_id: str) -> WorkflowExecutionDescription | None:
    try:
        return await _describe(client, workflow_id)
    except RPCError as error:
        if error.status is RPCStatusCode.NOT_FOUND:
            return None
        raise


async def _status_of(client: Client, run: WorkflowExecutionDescription) -> Status | None:
    source = await replaced_run(client, run) if await _is_rewound(run) else run
    return _standing(await _memo(source), run)


async def status_in(run: WorkflowExecution) -> Status | None:
    return _standing(await _memo(run), run)


@activity.defn(name=names.HANDOVER_ACTIVITY)
async def hand_over() -> dict[str, Any] | None:
    """None for a run that has changed state since its Reset, under an earlier release."""
    client, info = activity.client(), activity.info()
    run = await _describe(client, info.workflow_id or "", info.workflow_run_id)
    if not await _is_rewound(run):
        return None
    replaced = await replaced_run(client, run)
    theirs, ours = await _events(client, replaced), await _events(client, run)
    heard = max(e.workflow_task_completed_event_attributes.started_event_id for e in theirs)
    reset = max(e.event_id for e in ours if e.workflow_task_failed_event_attributes.cause == _RESET)
    # Temporal copies the old signals in before it schedules the next task.
    tasks = (e for e in ours[reset:] if e.HasField("workflow_task_scheduled_event_attributes"))
    return Handover(
        status=await _memo(replaced),
        unheard=tuple([await _read(replaced, each) for each in _orders(theirs[heard:])]),
        copied=len(_orders(ours[: next(tasks).event_id])),
    ).to_wire()


def _standing(status: Status | None, run: WorkflowExecution) -> Status | None:
    if status is None or run.status is WorkflowExecutionStatus.RUNNING:
        return status
    return status if _is_locked(status) else None


def _is_locked(status: Status) -> bool:
    lock = status.lock
    return lock is not None and (lock.holds(time.time()) or lock.had_given_up)


async def _memo(run: WorkflowExecution) -> Status | None:
    memo = await run.memo_value(names.TAG, None)
    return None if memo is None else Status.model_validate(memo)


async def _is_rewound(run: WorkflowExecutionDescription) -> bool:
    """Whether a Reset began this run, and its memo is still from before that."""
    info = run.raw_description.workflow_extended_info
    if not info.HasField("last_reset_time"):
        return False
    status = await _memo(run)
    return status is None or status.since < info.last_reset_time.ToNanoseconds() / 1e9


async def replaced_run(
    client: Client,
    run: WorkflowExecution,
    is_rewound: Callable[[WorkflowExecutionDescription], Awaitable[bool]] = _is_rewound,
) -> WorkflowExecution:
    """The last run to have kept the state. It need not be the one that was reset."""
    others = set(await _latest_run_ids(client, run)) - {run.run_id}
    runs = [await _describe(client, run.id, run_id) for run_id in others]
    ended = [each for each in runs if each.close_time and not await is_rewound(each)]
    return max(ended, key=lambda each: each.close_time or each.start_time, default=run)


@retry(
    retry=retry_if_exception_type(TimeoutError),
    stop=stop_after_attempt(25),
    wait=wait_fixed(0.2),
    reraise=True,
)
async def _latest_run_ids(client: Client, run: WorkflowExecution) -> list[str]:
    # A filter cannot hold a quote or a backslash on every kind of server.
    plain = re.split(r"""['"\\]""", run.id)[0]
    query = f"WorkflowId {'=' if plain == run.id else 'STARTS_WITH'} '{plain}'"
    ids = [each.run_id async for each in client.list_workflows(query) if each.id == run.id]
    if run.run_id not in ids:  # listings lag, and one that has this run has those before it
        raise TimeoutError(f"{run.id} was reset, and Temporal does not list its new run yet")
    return ids[:_LATEST_RUNS]


async def _describe(
    client: Client, workflow_id: str, run_id: str | None = None
) -> WorkflowExecutionDescription:
    handle = client.get_workflow_handle(workflow_id, run_id=run_id)
    return await handle.describe(rpc_timeout=RPC_TIMEOUT)


async def _events(client: Client, run: WorkflowExecution) -> Sequence[HistoryEvent]:
    return (await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()).events


def _orders(events: Sequence[HistoryEvent]) -> list[Any]:
    signals = (event.workflow_execution_signaled_event_attributes for event in events)
    return [signal for signal in signals if signal.signal_name in get_args(Action)]


async def _read(run: WorkflowExecution, signal: Any) -> Order:
    payloads = await run.data_converter.decode(signal.input.payloads[:1])
    return Order.read(signal.signal_name, payloads[0] if payloads else None)
