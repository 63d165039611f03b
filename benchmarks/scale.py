"""What a call costs as breakers and calls multiply, and what idle and noisy routes cost."""

import argparse
import asyncio
import itertools
import os
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass

import psutil
from temporalio.client import Client

from benchmarks.metered import MeteredServer, in_flight, spread
from benchmarks.noisy_app import NOOP_SHARE, Refusals
from benchmarks.overhead_app import Guarded
from benchmarks.throughput import measure_throughput
from recloser import Breakers
from recloser.breakers.circuit.calm import LONGEST_WAIT

EACH = 10
AT_ONCE = 10
BREAKERS = 1000


@dataclass
class Rig:
    server: MeteredServer
    client: Client
    worker: psutil.Process

    async def calls(self, count: int, key: Callable[[], str | None]) -> None:
        async def run(_: int) -> None:
            keys = [key() for _ in range(EACH)]
            sources = await self.client.execute_workflow(
                Guarded.run, args=[keys, False], id=uuid.uuid4().hex, task_queue="recloser"
            )
            if set(sources) != {"route"}:
                raise RuntimeError(f"healthy calls were answered by {sources}")

        await in_flight(count // EACH, AT_ONCE, run)

    @property
    def cpu(self) -> float:
        return float(sum(self.worker.cpu_times()[:2]))

    @property
    def megabytes(self) -> float:
        return float(self.worker.memory_info().rss / 1e6)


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


async def compare(app: str, label: str, rounds: int, calls: int) -> None:
    """Two workers take turns: one calls one breaker, and the other each of many in turn."""
    async with rig() as one, rig(app) as many:
        numbers = itertools.count()
        arms: list[tuple[Rig, Callable[[], str | None]]] = [
            (one, lambda: None),
            (many, lambda: str(next(numbers) % BREAKERS)),
        ]
        await one.calls(calls, arms[0][1])
        await many.calls(BREAKERS, arms[1][1])
        # A round's CPU runs until the worker's next turn, so it has what was sent in between.
        cpu: list[list[float]] = [[], []]
        megabytes: list[list[float]] = [[], []]
        for _ in range(rounds):
            for at, (running, key) in enumerate(arms):
                cpu[at].append(running.cpu)
                await running.calls(calls, key)
                megabytes[at].append(running.megabytes)
        await asyncio.sleep(LONGEST_WAIT + 1)
        ms = [
            [(end - start) / calls * 1000 for start, end in itertools.pairwise([*marks, arm.cpu])]
            for marks, (arm, _) in zip(cpu, arms, strict=True)
        ]
        print(f"| | One breaker | {BREAKERS:,} {label} | Ratio (range) |\n|---|---:|---:|---|")
        for what, (few, lots) in (("Worker CPU, ms a call", ms), ("Worker MB", megabytes)):
            ratio = spread([ours / theirs for ours, theirs in zip(lots, few, strict=True)])
            medians = " | ".join(f"{statistics.median(each):.1f}" for each in (few, lots))
            print(f"| {what} | {medians} | {ratio} |", flush=True)
        if calls == BREAKERS:
            await check_and_idle(many, made=next(numbers))


async def check_and_idle(running: Rig, made: int) -> None:
    statuses = await Breakers(running.client).status()
    counted = sum(status.totals.ok for status in statuses)
    print(f"`status` lists {len(statuses):,} breakers, with {counted:,} of the {made:,} calls")
    before = await running.server.writes(), await running.server.requests()
    await asyncio.sleep(LONGEST_WAIT)
    writes, requests = await running.server.writes(), await running.server.requests()
    print(f"Idle for {LONGEST_WAIT:g} s: {writes - before[0]} writes, ", end="")
    print(f"{requests - before[1]} requests")


async def keys(rounds: int = 3, calls: int = BREAKERS) -> None:
    await compare("benchmarks.overhead_app", "keys", rounds, calls)


async def guards() -> None:
    await compare("benchmarks.guards_app", "guards", rounds=2, calls=BREAKERS)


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


PARTS: dict[str, Callable[[], Coroutine[None, None, None]]] = {
    part.__name__: part for part in (keys, throughput, noise, help, guards)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", choices=PARTS, help="guards is slow, and runs only if named")
    choice.add_argument("--short", action="store_true", help="only keys, in two short rounds")
    options = parser.parse_args()
    if options.short:
        asyncio.run(keys(rounds=2, calls=150))
    else:
        for name in [options.only] if options.only else list(PARTS)[:-1]:
            asyncio.run(PARTS[name]())
