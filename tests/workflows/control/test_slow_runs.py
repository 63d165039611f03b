from temporalio.worker import Replayer

from recloser import RecloserPlugin
from tests.fleet import unique


async def test_a_breaker_that_is_seldom_used_keeps_a_history_that_is_quick_to_replay(
    fleet, monkeypatch
):
    monkeypatch.setattr("recloser.workflows.control.base._LONGEST_KEYED_HISTORY", 12)
    monkeypatch.setattr("recloser.workflows.control.base._SLOW_RUN", 0)
    await fleet.worker()
    name = f"{unique()}@r"
    await fleet.breakers.lock_out(name)
    handle = fleet.client.get_workflow_handle(f"breaker:{name}")
    first = (await handle.describe()).raw_description.workflow_execution_info.first_run_id
    for _ in range(20):
        await fleet.breakers.lock_out(name)
        if (await handle.describe()).run_id != first:
            break
    else:
        raise AssertionError("it never continued as new")
    await fleet.status(name, state="locked_out")
    history = await fleet.client.get_workflow_handle(handle.id, run_id=first).fetch_history()
    await Replayer(workflows=[], plugins=[RecloserPlugin()]).replay_workflow(history)
