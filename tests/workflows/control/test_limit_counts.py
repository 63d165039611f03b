"""What a limit keeps through a Reset, a deletion and a worker's stop, and what that costs."""

import uuid

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import ResetReapplyExcludeType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowExecutionStatus
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.worker import Replayer

from recloser import Limit
from recloser.breakers.base import names
from recloser.breakers.limits.limit import Terms
from recloser.breakers.limits.state import LimitState
from recloser.control_worker import WORKFLOWS
from tests.fleet import event_types, unique, until
from tests.workflows.control.test_limits import AGES, guard_of

NO_UPDATES = [ResetReapplyExcludeType.RESET_REAPPLY_EXCLUDE_TYPE_UPDATE]


def handle_of(fleet, limit, run_id=None):
    return fleet.client.get_workflow_handle(f"limit:{limit.name}", run_id=run_id)


async def spent_cap(fleet, provider):
    """The worker that spent it has stopped."""
    provider.script("a", "answer")
    guard, limit = guard_of(), Limit(unique("cap"), requests=2, per=AGES)
    worker = await fleet.worker(guard, limits=[limit])
    await fleet.calls(guard, 2)
    await fleet.stop(worker)
    return guard, limit


async def rewind(fleet, limit, without):
    """Temporal's Reset, to the run's first task. Gives the new run."""
    handle = handle_of(fleet, limit)
    events = (await handle.fetch_history()).events
    first = next(e for e in events if e.HasField("workflow_task_completed_event_attributes"))
    request = ResetWorkflowExecutionRequest(
        namespace=fleet.client.namespace,
        workflow_execution=WorkflowExecution(workflow_id=handle.id),
        workflow_task_finish_event_id=first.event_id,
        reset_reapply_exclude_types=without,
        request_id=uuid.uuid4().hex,
    )
    answer = await fleet.client.workflow_service.reset_workflow_execution(request)
    return handle_of(fleet, limit, answer.run_id)


async def used(fleet, limit):
    return [status.used for status in await fleet.breakers.limits(limit.name)]


@pytest.mark.parametrize("without", [[], NO_UPDATES])
async def test_a_reset_gives_a_new_worker_nothing_back(fleet, provider, without):
    guard, limit = await spent_cap(fleet, provider)
    rewound = await rewind(fleet, limit, without)
    assert await until(lambda: used(fleet, limit)) == [2]
    await fleet.worker(guard, limits=[limit])
    assert (await fleet.call(guard, "text")).source == "fallback"
    assert len(provider.requests("a")) == 2
    await Replayer(workflows=WORKFLOWS).replay_workflow(await rewound.fetch_history())


async def test_a_reset_run_does_not_pass_its_old_count_on(fleet, provider):
    guard, limit = await spent_cap(fleet, provider)
    rewound = await rewind(fleet, limit, NO_UPDATES)
    await rewound.cancel()  # which would make any other run continue as new
    await fleet.worker(guard)

    async def has_ended():
        return (await rewound.describe()).status is not WorkflowExecutionStatus.RUNNING

    await until(has_ended)
    assert await until(lambda: used(fleet, limit)) == [2]
    await Replayer(workflows=WORKFLOWS).replay_workflow(await rewound.fetch_history())


async def test_a_keys_cap_is_kept_through_a_reset_under_a_running_worker(fleet, provider):
    provider.script("a", "answer")
    guard, limit = guard_of(), Limit(unique("cap"), requests=1, per=AGES, by_key=True)
    earlier = await fleet.worker(guard, limits=[limit])
    await fleet.call(guard, "text", key="acme")
    await fleet.stop(earlier)
    await fleet.worker(guard, limits=[limit])
    await rewind(fleet, Terms.of(limit).but(name=f"{limit.name}~acme"), NO_UPDATES)
    result = await fleet.call(guard, "text", key="acme")
    assert "too little left" in result.receipts[0].message


async def deleted_cap(fleet, provider):
    """A running worker has heard that it was spent."""
    guard, limit = await spent_cap(fleet, provider)
    await fleet.worker(guard, limits=[limit])
    assert (await fleet.call(guard, "text")).source == "fallback"
    # As after a deletion, which a server carries out in its own time.
    empty = LimitState(declared=Terms.of(limit)).to_wire()
    await fleet.client.start_workflow(
        names.LIMIT_WORKFLOW,
        empty,
        id=f"limit:{limit.name}",
        task_queue=names.CONTROL_QUEUE,
        id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
        memo={names.TAG: empty},
    )
    return guard, limit


async def test_a_workers_next_call_restores_a_deleted_count(fleet, provider):
    guard, _ = await deleted_cap(fleet, provider)
    assert (await fleet.call(guard, "text")).source == "fallback"


async def test_a_worker_with_no_calls_restores_a_deleted_count(fleet, provider, monkeypatch):
    monkeypatch.setattr("recloser.activities.links.cap._WATCH_SECONDS", 0.05)
    _, limit = await deleted_cap(fleet, provider)

    async def is_restored():
        return await used(fleet, limit) == [2]

    await until(is_restored)


async def test_a_stopping_worker_returns_its_share_of_a_pace(fleet, provider):
    provider.script("a", "answer")
    guard, limit = guard_of(), Limit(unique("pace"), requests=100, per=3600)
    worker = await fleet.worker(guard, limits=[limit])
    await fleet.calls(guard, 2)
    await fleet.stop(worker)
    [status] = await until(lambda: fleet.breakers.limits(limit.name))
    assert (status.used, status.held) == (2, 0)


async def test_a_worker_that_finds_its_cap_declared_writes_nothing(fleet, provider):
    guard, limit = await spent_cap(fleet, provider)
    updates = "WORKFLOW_EXECUTION_UPDATE_ACCEPTED"
    before = (await event_types(handle_of(fleet, limit))).count(updates)
    await fleet.worker(guard, limits=[limit])
    await fleet.call(guard, "text")
    assert (await event_types(handle_of(fleet, limit))).count(updates) == before + 1
