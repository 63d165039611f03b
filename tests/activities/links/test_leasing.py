import asyncio

from recloser.activities.links.pace import PaceLink
from recloser.breakers.limits.limit import Terms
from recloser.temporal.limits import lease
from tests.fleet import unique


async def test_a_link_that_is_closed_in_mid_request_asks_no_more(server, monkeypatch):
    client, terms = await server.connect(), Terms(name=unique(), unit="requests", amount=9, per=1.0)
    stuck = await client.start_workflow("stuck", id=f"limit:{terms.name}", task_queue=unique())
    asked = asyncio.Event()

    async def ask_once(*args):
        if asked.is_set():
            raise asyncio.CancelledError
        asked.set()
        return await lease(*args)

    monkeypatch.setattr("recloser.activities.links.leasing.lease", ask_once)
    link = PaceLink(client, terms, 0.0)
    link.announce()
    await asked.wait()
    await link.close()
    await stuck.terminate()
    assert link.is_reachable  # it did not take its own cancellation for an outage
