"""How many outcomes a second one breaker takes from simulated relays, and how large it grows."""

import asyncio
import time
from collections import Counter
from random import Random

from temporalio.client import Client

from recloser import BreakerPolicy
from recloser.activities.breaker_link import Admission, BreakerLink
from recloser.activities.remote import read_status
from recloser.breakers.budget import Cost
from recloser.breakers.faults import Fault
from recloser.breakers.names import workflow_id
from recloser.breakers.status import Identity

BUSY = Identity(guard="bench.busy", route="simulated")
NOOP_SHARE = 0.05
_TICK = 0.05
_LONGEST_LAG = 60


async def measure_throughput(client: Client, relays: int, rate: int, seconds: int) -> str:
    """Each relay is the product's own link to a breaker, fed outcomes with no attempts behind."""
    policy, noop, chance = BreakerPolicy(failures=10), Fault.of("null_output"), Random(0)
    links = [BreakerLink(client, lambda: BUSY, policy, None, lambda _: None) for _ in range(relays)]
    sent: Counter[str] = Counter()
    began = time.monotonic()
    while (due := min(seconds, time.monotonic() - began) * rate) > sent.total():
        for _ in range(int(due) + 1 - sent.total()):
            link, fault = chance.choice(links), noop if chance.random() < NOOP_SHARE else None
            link.watch.refresh(1.0)
            admission = await link.admit(1.0)
            assert isinstance(admission, Admission), admission
            link.record(admission, fault, Cost(), 0.1, repeat=False)
            sent["noops" if fault else "ok"] += 1
        await asyncio.sleep(_TICK)
    ended = time.monotonic()
    await asyncio.gather(*(link.mailbox.flush() for link in links))

    counted: Counter[str] = Counter()
    while counted.total() < sent.total() and time.monotonic() - ended < _LONGEST_LAG:
        if status := await read_status(client, BUSY.name):
            counted = Counter(ok=status.totals.ok, noops=status.totals.noops)
        await asyncio.sleep(_TICK)
    lag = time.monotonic() - ended
    if counted != sent:
        raise SystemExit(f"The relays sent {dict(sent)}, but the breaker counted {dict(counted)}")
    sizes = await _carried_over(client)
    return (
        f"One breaker: {sent.total():,} outcomes from {relays} relays in {ended - began:.1f} s "
        f"({sent.total() / (ended - began):,.0f} a second); all counted exactly "
        f"{lag:.2f} s after the last; "
        f"its state was at most {max(sizes) / 1000:.1f} KB over {len(sizes)} runs"
    )


async def _carried_over(client: Client) -> list[int]:
    """The bytes that each run of the breaker's workflow began with: its whole state."""
    sizes, run_id = [], None
    while run_id != "":
        handle = client.get_workflow_handle(workflow_id(BUSY.name), run_id=run_id)
        first = await anext(handle.fetch_history_events(page_size=1))
        started = first.workflow_execution_started_event_attributes
        sizes.append(started.input.ByteSize())
        run_id = started.continued_execution_run_id
    return sizes
