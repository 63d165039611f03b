"""What a guarded call costs beside a plain activity, from interleaved runs."""

import argparse
import asyncio
import logging
import statistics
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple, TypeAlias

from temporalio.worker import Worker

from benchmarks.metered import MeteredServer, in_flight, rotated, spread
from benchmarks.overhead_app import Guarded, guard
from benchmarks.plain_app import Plain, echo
from recloser import Breakers, RecloserPlugin

# Runs one workflow of a kind, with so many calls, and gives the seconds that it took.
Run: TypeAlias = Callable[[str, int], Awaitable[float]]

KINDS = ("plain", "healthy", "in a task", "open")
# Longer than a worker that has just started keeps its first counts.
SETTLE = 4.0


class Traffic(NamedTuple):
    label: str
    workflows: int
    calls_each: int
    at_once: int


BUSY = (
    Traffic("10 calls a workflow, 10 at once", 20, 10, 10),
    Traffic("1 call a workflow, 10 at once", 60, 1, 10),
)
SLOW = Traffic("1 call a workflow, 2 a second", 8, 1, 1)


@asynccontextmanager
async def serving(server: MeteredServer, kinds: Sequence[str]) -> AsyncIterator[Run]:
    """Warm workers for these kinds. The plain one has no recloser in it."""
    plain, guarded = await server.connect(), await server.connect(plugins=[RecloserPlugin([guard])])

    async def run(kind: str, calls: int) -> float:
        began, id = time.perf_counter(), uuid.uuid4().hex
        if kind == "plain":
            await plain.execute_workflow(Plain.run, calls, id=id, task_queue="plain")
        else:
            key, wanted = ("locked", "fallback") if kind == "open" else (None, "route")
            args = [[key] * calls, kind == "in a task"]
            sources = await guarded.execute_workflow(
                Guarded.run, args=args, id=id, task_queue="guarded"
            )
            if sources != [wanted] * calls:
                raise RuntimeError(f"{kind} calls were answered by {sources}")
        return time.perf_counter() - began

    async with AsyncExitStack() as workers:
        if "plain" in kinds:
            worker = Worker(plain, task_queue="plain", workflows=[Plain], activities=[echo])
            await workers.enter_async_context(worker)
        if set(kinds) != {"plain"}:
            worker = Worker(guarded, task_queue="guarded", workflows=[Guarded], activities=[echo])
            await workers.enter_async_context(worker)
        if "open" in kinds:
            await Breakers(guarded).lock_out(f"{guard.name}@echo~locked")
        await asyncio.gather(*(run(kind, 2) for kind in kinds for _ in range(3)))
        yield run


async def offer(run: Run, kinds: Sequence[str], traffic: Traffic) -> dict[str, float]:
    """The seconds a call, by kind. Busy traffic takes turns by kind, and slow traffic by call."""
    seconds = dict.fromkeys(kinds, 0.0)

    async def one(kind: str) -> None:
        took = await run(kind, traffic.calls_each)
        seconds[kind] += took / traffic.workflows / traffic.calls_each

    if traffic.at_once > 1:
        for kind in kinds:
            await in_flight(traffic.workflows, traffic.at_once, lambda _, k=kind: one(k))  # type: ignore[misc]
        return seconds
    began = time.monotonic()
    for number, kind in enumerate([*kinds] * traffic.workflows):
        await asyncio.sleep(began + number / 2 / len(kinds) - time.monotonic())
        await one(kind)
    return seconds


async def times(rounds: int, share: float, kinds: Sequence[str]) -> None:
    print("| Traffic | Call | ms | Time ratio (range) |\n|---|---|---:|---|")
    async with MeteredServer() as server, serving(server, kinds) as run:
        await asyncio.sleep(SETTLE * share)
        for traffic in (*BUSY, SLOW):
            sized = traffic._replace(workflows=round(traffic.workflows * share))
            own = [kind for kind in kinds if kind != "open" or traffic in BUSY]
            runs = [await offer(run, rotated(own, number), sized) for number in range(rounds)]
            for kind in own:
                ms = statistics.median(each[kind] for each in runs) * 1000
                ratio = "" if kind == "plain" else spread([e[kind] / e["plain"] for e in runs])
                print(f"| {traffic.label} | {kind} | {ms:.0f} | {ratio} |", flush=True)


async def count_writes(runs: Sequence[tuple[str, Traffic]]) -> list[float]:
    """Writes a call, for each run. A run ends when its worker has stopped and sent everything."""
    counts = []
    async with MeteredServer() as server:
        for kind, traffic in runs:
            async with serving(server, [kind]) as run:
                await asyncio.sleep(0 if kind == "plain" else SETTLE)
                before = await server.writes()
                await offer(run, [kind], traffic)
            counts.append((await server.writes() - before) / traffic.workflows / traffic.calls_each)
    return counts


async def writes(rounds: int, seconds: int, busy: Sequence[Traffic]) -> None:
    """Nothing is timed here, so the runs go side by side, each kind on a server of its own."""
    slow = SLOW._replace(workflows=2 * seconds)
    longer = [traffic._replace(workflows=2 * traffic.workflows) for traffic in busy]
    runs = {kind: [(kind, slow)] * rounds for kind in KINDS[:2]}
    runs["busy"] = [(kind, traffic) for traffic in longer for kind in KINDS]
    plain, healthy, others = await asyncio.gather(*map(count_writes, runs.values()))
    print("\n| Traffic | Call | Writes | Write ratio (range) |\n|---|---|---:|---|")
    for at, ((kind, traffic), count) in enumerate(zip(runs["busy"], others, strict=True)):
        ratio = "" if kind == "plain" else f"{count / others[at - at % len(KINDS)]:.2f}"
        print(f"| {traffic.label} | {kind} | {count:.2f} | {ratio} |")
    ratio = spread([ours / theirs for ours, theirs in zip(healthy, plain, strict=True)])
    print(f"| {slow.label} | plain | {statistics.median(plain):.2f} | |")
    print(f"| {slow.label} | healthy | {statistics.median(healthy):.2f} | {ratio} |")


async def main(is_short: bool) -> None:
    if is_short:
        await times(rounds=2, share=0.5, kinds=KINDS[:3])
        await writes(rounds=1, seconds=15, busy=())
    else:
        await times(rounds=6, share=1.0, kinds=KINDS)
        await writes(rounds=3, seconds=30, busy=BUSY)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="fewer and shorter rounds")
    logging.disable(logging.WARNING)
    asyncio.run(main(parser.parse_args().short))
