import asyncio
import time

from recloser.breakers.base import names
from recloser.breakers.circuit.state import BreakerState
from recloser.breakers.circuit.status import Identity, Order
from recloser.temporal.remote import StatusPoller, start
from recloser.temporal.restarts import keep_restarting
from tests.fleet import until


async def unreadable(client, name):
    return await client.start_workflow(
        names.BREAKER_WORKFLOW,
        id=names.workflow_id(name),
        task_queue=names.CONTROL_QUEUE,
        memo={names.TAG: "?"},
    )


async def test_an_unreadable_run_does_not_keep_other_lock_outs_from_restarting(own_server):
    client, identity = await own_server.connect(), Identity(guard="g", route="r")
    state = BreakerState(identity=identity).obey(Order.read("lock_out", None), time.time())
    await (await unreadable(client, "before@r")).terminate()
    await start(client, identity, state.status)
    locked = client.get_workflow_handle(names.workflow_id(identity.name))
    await locked.terminate()
    await (await unreadable(client, "after@r")).terminate()

    async def all_are_listed():
        return (await client.count_workflows("ExecutionStatus = 'Terminated'")).count == 3

    async def runs_again():
        return (await locked.describe()).close_time is None

    await until(all_are_listed)
    sweep = asyncio.create_task(keep_restarting(client))
    await until(runs_again)
    sweep.cancel()


async def test_a_status_that_can_never_be_read_is_warned_of_once(caplog, own_server):
    client, identity = await own_server.connect(), Identity(guard="g", route="r")
    await unreadable(client, identity.name)
    poller = StatusPoller(client, identity, lambda status: None)
    for _ in range(2):
        await poller.look(older_than=0, patience=5)
    assert caplog.text.count("Cannot read g@r") == 1
