"""What a call costs as breakers and calls multiply, and what idle and noisy routes cost."""

import argparse
import asyncio
import os
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import psutil
from temporalio.client import Client

from benchmarks.metered import MeteredServer, in_flight
from benchmarks.noisy_app import NOOP_SHARE, Refusals
from benchmarks.overhead_app import Guarded
from benchmarks.throughput import measure_throughput
from recloser import Breakers

EACH = 10
AT_ONCE = 10
# Longer than any relay keeps a batch.
SETTLE = 11


@dataclass
class Rig:
    server: MeteredServer
    client: Client
    worker: psutil.Process

    async def calls(self, count: int, key: Callable[[int], str | None]) -> None:
        async def run(number: int) -> None:
            keys = [key(number * EACH + at) for at in range(EACH)]
            sources = await self.client.execute_workflow(
                Guarded.run, args=[keys, False], id=uuid.uuid4().hex, task_queue="recloser"
            )
            if set(sources) != {"route"}:
                raise RuntimeError(f"healthy calls were answered by {sources}")

        await in_flight(count // EACH, AT_ONCE, run)

    async def row(self, label: str, count: int, key: Callable[[int], str | None]) -> None:
        await asyncio.sleep(SETTLE)
        writes, cpu = await self.server.writes(), sum(self.worker.cpu_times()[:2])
        began = time.perf_counter()
        await self.calls(count, key)
        seconds = time.perf_counter() - began
        await asyncio.sleep(SETTLE)
        writes, cpu = await self.server.writes() - writes, sum(self.worker.cpu_times()[:2]) - cpu
        breakers = len(await Breakers(self.client).status())
        print(
            f"| {breakers:,} | {count:,} | {label} | {seconds / count * 1000:.1f} "
            f"| {cpu / count * 1000:.1f} | {writes / count:.2f} "
            f"| {self.worker.memory_info().rss / 1e6:.0f} |",
            flush=True,
        )


@asynccontextmanager
async def rig(app: str = "benchmarks.overhead_app") -> AsyncIterator[Rig]:
    """A new server, and a worker in a process of its own."""
    async with MeteredServer() as server:
        command = [sys.executable, "-m", "recloser", "worker", app]
        env = {**os.environ, "TEMPORAL_ADDRESS": server.address}
        process = await asyncio.create_subprocess_exec(*command, env=env, stdout=subprocess.PIPE)
        try:
            assert process.stdout is not None
            await process.stdout.readline()
            yield Rig(server, await server.connect(), psutil.Process(process.pid))
        finally:
            process.kill()
            await process.wait()


async def throughput() -> None:
    async with rig() as running:
        print(await measure_throughput(running.client, relays=50, rate=5000, seconds=30))


async def growth() -> None:
    print("| Breakers | Calls | Going to | ms a call | Worker CPU ms | Writes | Worker MB |")
    print("|---|---|---|---|---|---|---|")
    async with rig() as running:
        await running.calls(200, lambda _: None)
        await running.row("one", 400, lambda _: None)
        await running.row("one", 4000, lambda _: None)
        await running.calls(1000, str)
        await running.row("one", 400, lambda _: None)
        await running.row("each in turn", 1000, lambda number: str(number % 1000))
        before = await running.server.writes(), await running.server.requests()
        await asyncio.sleep(30)
        writes, requests = await running.server.writes(), await running.server.requests()
        print(f"Idle for 30 s: {writes - before[0]} writes, {requests - before[1]} requests")


async def noise() -> None:
    calls, refused = 2000, []
    async with rig("benchmarks.noisy_app") as running:

        async def run(number: int) -> None:
            refused.append(
                await running.client.execute_workflow(
                    Refusals.run, EACH, id=f"noise-{number}", task_queue="recloser"
                )
            )

        await in_flight(calls // EACH, AT_ONCE, run)
    print(f"At {NOOP_SHARE:.0%} no-ops, a new breaker refused {sum(refused)} of {calls:,} calls")


async def help() -> None:
    times = []
    for _ in range(11):
        began = time.perf_counter()
        command = [sys.executable, "-m", "recloser", "--help"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - began)
    print(f"recloser --help: median {statistics.median(times):.2f} s of {len(times)} runs")


PARTS = {part.__name__: part for part in (throughput, growth, noise, help)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    only = parser.parse_args().only
    for name in [only] if only else PARTS:
        asyncio.run(PARTS[name]())
