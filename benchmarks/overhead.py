"""What a guarded call costs beside a plain activity, from interleaved runs."""

import argparse
import asyncio
import logging
import statistics
import time
import uuid

from temporalio.worker import Worker

from benchmarks.metered import MeteredServer, in_flight
from benchmarks.overhead_app import Guarded, Plain, echo, healthy, stopped
from recloser import Breakers, RecloserPlugin

KINDS = ("plain", "healthy", "open")


async def measure(
    server: MeteredServer, kind: str, calls: int, each: int, at_once: int
) -> tuple[float, float]:
    """Seconds and server writes a call. The writes include the worker's last batches."""
    guard, queue = stopped if kind == "open" else healthy, uuid.uuid4().hex
    # Both sides get the plugin's converter and sandbox, so only guarding differs.
    client = await server.connect(plugins=[RecloserPlugin([] if kind == "plain" else [guard])])

    async def run(_: int) -> None:
        flow, args = (Plain, [each]) if kind == "plain" else (Guarded, [guard.name, [None] * each])
        await client.execute_workflow(
            flow.__name__, args=args, id=uuid.uuid4().hex, task_queue=queue
        )

    async with Worker(client, task_queue=queue, workflows=[Plain, Guarded], activities=[echo]):
        if kind == "open":
            await Breakers(client).lock_out(f"{stopped.name}@echo")
        await in_flight(2 * at_once, at_once, run)
        before = await server.writes()
        began = time.perf_counter()
        await in_flight(calls // each, at_once, run)
        seconds = time.perf_counter() - began
    return seconds / calls, (await server.writes() - before) / calls


async def main(rounds: int, calls: int) -> None:
    print(
        "| Calls a workflow | In flight | Call | ms | Time ratio (range) | Writes | Write ratio |"
    )
    print("|---|---|---|---|---|---|---|")
    for each, at_once in ((10, 10), (1, 10)):
        runs: dict[str, list[tuple[float, float]]] = {kind: [] for kind in KINDS}
        async with MeteredServer() as server:
            for number in range(rounds):
                for kind in KINDS[number % 3 :] + KINDS[: number % 3]:
                    size = calls if each > 1 else calls // 2
                    runs[kind].append(await measure(server, kind, size, each, at_once))
        for kind in KINDS:
            seconds, writes = (statistics.median(each) for each in zip(*runs[kind], strict=True))
            pairs = list(zip(runs[kind], runs["plain"], strict=True))
            times = [ours[0] / plain[0] for ours, plain in pairs]
            write_ratio = statistics.median(ours[1] / plain[1] for ours, plain in pairs)
            print(
                f"| {each} | {at_once} | {kind} | {seconds * 1000:.1f} "
                f"| {statistics.median(times):.2f} ({min(times):.2f} to {max(times):.2f}) "
                f"| {writes:.2f} | {write_ratio:.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--calls", type=int, default=600)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    asyncio.run(main(options.rounds, options.calls))
