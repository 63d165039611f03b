"""What a guarded call costs beside a plain activity, from interleaved runs."""

import argparse
import asyncio
import logging
import statistics
import time
import uuid
from typing import NamedTuple

from temporalio.worker import Worker

from benchmarks.metered import MeteredServer, in_flight
from benchmarks.options import positive
from benchmarks.overhead_app import Guarded, guard
from benchmarks.plain_app import Plain, echo
from recloser import Breakers, RecloserPlugin


class Traffic(NamedTuple):
    label: str
    workflows: int
    calls_each: int
    at_once: int
    kinds: tuple[str, ...]
    pause: float = 0.0


TRAFFIC = (
    Traffic(
        "10 calls a workflow, 10 at once", 50, 10, 10, ("plain", "healthy", "in a task", "open")
    ),
    Traffic("1 call a workflow, 10 at once", 200, 1, 10, ("plain", "healthy", "open")),
    Traffic("1 call a workflow, 2 a second", 16, 1, 1, ("plain", "healthy"), pause=0.5),
)


async def measure(server: MeteredServer, kind: str, traffic: Traffic) -> tuple[float, float]:
    """Seconds and server writes a call. The writes include the worker's last batches."""
    flow = Plain if kind == "plain" else Guarded
    queue, calls_each = uuid.uuid4().hex, traffic.calls_each
    args = [calls_each] if flow is Plain else [[None] * calls_each, kind == "in a task"]
    wanted = None if flow is Plain else ["fallback" if kind == "open" else "route"] * calls_each
    client = await server.connect(plugins=[] if flow is Plain else [RecloserPlugin([guard])])
    waits: list[float] = []

    async def run(_: int) -> None:
        began = time.perf_counter()
        sources = await client.execute_workflow(
            flow.__name__, args=args, id=uuid.uuid4().hex, task_queue=queue
        )
        waits.append(time.perf_counter() - began)
        if sources != wanted:
            raise RuntimeError(f"{kind} calls were answered by {sources}")
        await asyncio.sleep(traffic.pause)

    async with Worker(client, task_queue=queue, workflows=[flow], activities=[echo]):
        if flow is Guarded:
            await Breakers(client).lock_out(f"{guard.name}@echo")
            if kind != "open":
                await Breakers(client).reset(f"{guard.name}@echo")
        await in_flight(traffic.at_once, traffic.at_once, run)
        before = await server.writes()
        waits.clear()
        await in_flight(traffic.workflows, traffic.at_once, run)
    calls = traffic.workflows * calls_each
    return sum(waits) / calls, (await server.writes() - before) / calls


async def main(rounds: int) -> None:
    print("| Traffic | Call | ms | Time ratio (range) | Writes | Write ratio |")
    print("|---|---|---|---|---|---|")
    for traffic in TRAFFIC:
        kinds = traffic.kinds
        runs: dict[str, list[tuple[float, float]]] = {kind: [] for kind in kinds}
        async with MeteredServer() as server:
            for number in range(rounds):
                first = number % len(kinds)
                for kind in kinds[first:] + kinds[:first]:
                    runs[kind].append(await measure(server, kind, traffic))
        for kind in kinds:
            seconds, writes = (statistics.median(each) for each in zip(*runs[kind], strict=True))
            pairs = list(zip(runs[kind], runs["plain"], strict=True))
            times = [ours[0] / plain[0] for ours, plain in pairs]
            write_ratio = statistics.median(ours[1] / plain[1] for ours, plain in pairs)
            print(
                f"| {traffic.label} | {kind} | {seconds * 1000:.0f} "
                f"| {statistics.median(times):.2f} ({min(times):.2f} to {max(times):.2f}) "
                f"| {writes:.2f} | {write_ratio:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=5)
    logging.disable(logging.WARNING)
    asyncio.run(main(parser.parse_args().rounds))
