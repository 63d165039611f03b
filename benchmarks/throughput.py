"""How many outcomes a second one breaker takes from simulated relays, and how large it grows."""

import asyncio
import time
from itertools import groupby
from random import Random

from temporalio.client import Client

from recloser import BreakerPolicy
from recloser.breakers.base.faults import Fault
from recloser.breakers.base.names import workflow_id
from recloser.breakers.circuit.machine import Sample
from recloser.breakers.circuit.outages import Totals
from recloser.breakers.circuit.state import BreakerBatch
from recloser.breakers.circuit.status import Identity
from recloser.temporal.batches import BatchSender
from recloser.temporal.memos import read_status

BUSY = Identity(guard="bench.busy", route="simulated")
NOOP_SHARE = 0.05
# How often a relay sends while some of its attempts fail.
_INTERVAL = 0.5
_LONGEST_LAG = 60


class SimulatedRelay:
    """Makes up its outcomes, and sends them through the product's own mailbox."""

    def __init__(self, client: Client, rate: float, seed: int) -> None:
        self._rate, self._chance = rate, Random(seed)
        self._mailbox = BatchSender(client, self._pack)
        self.sent = Totals()

    async def run(self, seconds: float) -> None:
        self._began, self._ends = time.time(), time.time() + seconds
        await asyncio.sleep(self._chance.random() * _INTERVAL)
        while time.time() < self._ends:
            self._mailbox.send_within(0)
            await asyncio.sleep(_INTERVAL)
        self._mailbox.send_within(0)
        await self._mailbox.flush()

    def _pack(self, sender: str, number: int) -> BreakerBatch:
        due = round((min(time.time(), self._ends) - self._began) * self._rate)
        times = [self._began + n / self._rate for n in range(self.sent.ok + self.sent.noops, due)]
        samples = []
        for failed, group in groupby(times, lambda _: self._chance.random() < NOOP_SHARE):
            run = list(group)
            if failed:
                samples += [
                    Sample(generation=0, at=at, fault=Fault.of("null_output")) for at in run
                ]
            else:
                latencies = (0.1,) * min(8, len(run))
                samples.append(
                    Sample(generation=0, at=run[-1], count=len(run), latencies=latencies)
                )
        noops = sum(sample.fault is not None for sample in samples)
        totals = Totals(ok=len(times) - noops, noops=noops)
        self.sent = self.sent.plus(totals)
        return BreakerBatch(
            sender=sender,
            number=number,
            identity=BUSY,
            policy=BreakerPolicy(),
            samples=tuple(samples),
            totals=totals,
        )


async def measure_throughput(client: Client, relays: int, rate: int, seconds: int) -> str:
    fleet = [SimulatedRelay(client, rate / relays, seed) for seed in range(relays)]
    ends = time.monotonic() + seconds
    await asyncio.gather(*(relay.run(seconds) for relay in fleet))
    sent = Totals(ok=sum(r.sent.ok for r in fleet), noops=sum(r.sent.noops for r in fleet))
    while not (status := await read_status(client, BUSY.name)) or status.totals != sent:
        if time.monotonic() - ends > _LONGEST_LAG:
            raise SystemExit(f"The relays sent {sent}, but the breaker has {status}")
        await asyncio.sleep(0.05)
    lag, sizes = time.monotonic() - ends, await _carried_over(client)
    return (
        f"One breaker: {sent.ok + sent.noops:,} outcomes from {relays} relays in {seconds} s, all "
        f"counted exactly {lag:.2f} s after the last; it changed state {status.generation} times; "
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
