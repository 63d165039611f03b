"""Talking to a limit's workflow. Its memo holds its whole count, and reading needs no worker."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from temporalio.client import Client, WorkflowExecutionDescription, WorkflowUpdateFailedError
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from recloser.breakers.base import names
from recloser.breakers.base.text import markdown
from recloser.breakers.limits.limit import Terms
from recloser.breakers.limits.state import REWOUND, Answer, LimitState, Request
from recloser.breakers.task.records import Effect
from recloser.temporal.leases import ask_for_lease
from recloser.temporal.memos import RPC_TIMEOUT, latest_run, replaced_run
from recloser.temporal.services import among_own, own

LIMIT_WORKFLOWS = f"WorkflowType = '{names.LIMIT_WORKFLOW}'"
# After this long with no answer a pace is out of reach. A cap, which then refuses, gets twice that.
ANSWER_SECONDS = 10.0

_HINT = (
    "Its state is under **Current Details**. To allow more, use **More Actions**, then "
    "**Send a Signal**. Terminating or resetting it gives back nothing that was spent."
)


def workflow_of(client: Client, terms: Terms) -> str:
    id = names.limit_id(names.keyed_name(terms.name, terms.key))
    return id if terms.owner else own(client, id)  # a task's children may be of any service


async def read_limit(client: Client, workflow_id: str) -> LimitState | None:
    """The latest run's state, whether or not it still runs."""
    run = await latest_run(client, workflow_id)
    return await _state_of(client, run) if run else None


async def _state_of(client: Client, run: WorkflowExecutionDescription) -> LimitState:
    source = await replaced_run(client, run, _is_rewound) if await _is_rewound(run) else run
    return LimitState.model_validate(await source.memo_value(names.TAG))


async def _is_rewound(run: WorkflowExecutionDescription) -> bool:
    """A run that Temporal's Reset began has an old count, and never leases from it."""
    return run.raw_description.workflow_extended_info.HasField("last_reset_time")


async def start_limit(client: Client, terms: Terms, **signal: Any) -> None:
    """Start its workflow unless one runs, with the count of the last that did."""
    run = await latest_run(client, workflow_of(client, terms))
    state = await _state_of(client, run) if run else LimitState(declared=terms)
    if run and await _is_rewound(run):
        with contextlib.suppress(RPCError):  # it has ended already
            handle = client.get_workflow_handle(run.id, run_id=run.run_id)
            await handle.terminate(reason="A Reset gives nothing back", rpc_timeout=RPC_TIMEOUT)
    await client.start_workflow(
        names.LIMIT_WORKFLOW,
        state.to_wire(),
        id=workflow_of(client, terms),
        task_queue=own(client, names.CONTROL_QUEUE),
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        memo={names.TAG: state.to_wire()},
        # A worker that dies in mid-task holds every lease up for this long.
        task_timeout=timedelta(seconds=ANSWER_SECONDS / 2),
        static_summary=markdown("A task's shared budget" if terms.owner else f"Limit {terms.name}"),
        static_details=_HINT,
        rpc_timeout=RPC_TIMEOUT,
        **signal,
    )


async def restart_limits(client: Client) -> None:
    """A terminated run's memo goes with the namespace's retention, which a period may outlast."""
    query = f"{LIMIT_WORKFLOWS} AND ExecutionStatus = 'Terminated'"
    for id in {run.id async for run in client.list_workflows(among_own(client, query))}:
        state = await read_limit(client, id)
        if state is not None and time.time() < (state.cap.ends or 0.0):
            await start_limit(client, state.declared)


async def raise_limit(client: Client, terms: Terms, order: Mapping[str, object]) -> Effect:
    name, id = names.keyed_name(terms.name, terms.key), workflow_of(client, terms)
    await start_limit(client, terms, start_signal=names.RAISE_SIGNAL, start_signal_args=[order])
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(ANSWER_SECONDS):
            while state := await read_limit(client, id):
                for each in (each for each in state.orders if each.order == order["id"]):
                    return Effect(name=name, took_effect=each.took_effect, message=each.message)
                await asyncio.sleep(0.1)
    return Effect.unconfirmed(name)


async def lease(client: Client, request: Request) -> Answer:
    handle = client.get_workflow_handle(workflow_of(client, request.terms))
    patience = timedelta(seconds=ANSWER_SECONDS * (1 if request.terms.span else 2))
    async with asyncio.timeout(patience.total_seconds()):
        while True:
            try:
                answer = await ask_for_lease(handle, request.to_wire(), patience)
            except RPCError as error:
                if error.status is not RPCStatusCode.NOT_FOUND:
                    raise
                await start_limit(client, request.terms)
            except WorkflowUpdateFailedError as error:
                if getattr(error.cause, "type", None) != REWOUND:
                    raise
                await start_limit(client, request.terms)
            else:
                return Answer.model_validate(answer)
