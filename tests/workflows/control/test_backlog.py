"""A breaker takes in a backlog however long that takes, and workers keep it small."""

import time
from datetime import timedelta

from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import PollWorkflowTaskQueueRequest
from temporalio.worker._workflow import _WorkflowWorker

from recloser.breakers.base.names import BATCH_SIGNAL, CONTROL_QUEUE
from recloser.breakers.circuit.outages import Totals
from recloser.breakers.circuit.state import BreakerBatch, BreakerState
from recloser.breakers.circuit.status import Identity
from recloser.breakers.circuit.tripping import DEFAULT_POLICY
from recloser.control_worker import control_worker
from recloser.temporal.batches import BatchSender
from recloser.temporal.remote import signal_with_start, start
from tests.fleet import Fleet, until


async def test_a_backlog_that_outlasts_the_sdks_patience_is_taken_in(own_server, monkeypatch):
    init, take = _WorkflowWorker.__init__, BreakerState.take

    def impatient(worker, **options):
        init(worker, **options)
        worker._deadlock_timeout_seconds = 0.1

    def slowly(*args):
        time.sleep(0.05)
        return take(*args)

    monkeypatch.setattr(_WorkflowWorker, "__init__", impatient)
    monkeypatch.setattr(BreakerState, "take", slowly)
    identity = Identity(guard="g", route="r")
    batch = BreakerBatch(
        sender="w", number=0, identity=identity, policy=DEFAULT_POLICY, totals=Totals(ok=1)
    )
    async with Fleet(own_server) as fleet:
        for number in range(10):
            wire = batch.but(number=number).to_wire()
            await signal_with_start(fleet.client, identity, BATCH_SIGNAL, wire)
        async with control_worker(fleet.client):
            await fleet.status("g@r", totals=Totals(ok=10))


async def test_batches_are_held_back_from_a_breaker_that_takes_none_in(own_server):
    identity, unsent, sizes = Identity(guard="g", route="r"), [], []

    def pack(sender, number):
        sizes.append(len(unsent))
        unsent.clear()
        named = BreakerBatch(sender=sender, number=number, identity=identity, policy=DEFAULT_POLICY)
        return named.but(totals=Totals(ok=sizes[-1]))

    def is_held_after_one_more_count():
        unsent.append(1)
        sender.send_within(0)
        return sender._next > time.monotonic() + 0.2

    async with Fleet(own_server) as fleet:
        sender = BatchSender(fleet.client, pack)
        await until(is_held_after_one_more_count)
        counted = sum(sizes) + len(unsent)
        await sender.flush()
        assert len(sizes) < 30
        async with control_worker(fleet.client):
            await fleet.status("g@r", totals=Totals(ok=counted))


async def test_an_order_is_confirmed_though_a_worker_left_with_the_breakers_task(
    own_server, monkeypatch
):
    monkeypatch.setattr("recloser.temporal.remote.TASK_TIMEOUT", timedelta(seconds=9))
    monkeypatch.setattr("recloser.client.asking._ANSWER_SECONDS", 7)
    async with Fleet(own_server) as fleet:
        await start(fleet.client, Identity(guard="g", route="r"), None)
        await fleet.client.workflow_service.poll_workflow_task_queue(
            PollWorkflowTaskQueueRequest(
                namespace=own_server.namespace, task_queue=TaskQueue(name=CONTROL_QUEUE)
            )
        )
        async with control_worker(fleet.client):
            [effect] = await fleet.breakers.lock_out("g@r")
    assert (effect.took_effect, effect.state) == (True, "locked_out")
