"""Follows a timetable, with each system in a process of its own, and saves every trial."""

import asyncio
import gc
import logging
import multiprocessing
import sys
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack
from pathlib import Path
from threading import Barrier, BrokenBarrierError

from benchmarks.peers.measure import save
from benchmarks.peers.servers import redis_server, temporal_server
from benchmarks.peers.systems import SYSTEMS
from benchmarks.peers.timetable import Job
from benchmarks.peers.trial import Run, check_sharing

_SERVERS = {"redis": redis_server, "temporal": temporal_server}
# Seconds past its planned end, after which a trial counts as hung.
_PATIENCE = 60


async def run(starts: Mapping[Job, int], folder: Path) -> None:
    names = {job.system for job in starts}
    context = multiprocessing.get_context("spawn")
    async with AsyncExitStack() as stack:
        servers = {
            kind: await stack.enter_async_context(server())
            for kind, server in _SERVERS.items()
            if any(SYSTEMS[name].server == kind for name in names)
        }
        ready = stack.enter_context(context.Manager()).Barrier(len(names))
        pool = stack.enter_context(ProcessPoolExecutor(len(names), context))
        runs = [
            pool.submit(_process, name, starts, servers.get(SYSTEMS[name].server), ready, folder)
            for name in names
        ]
        await asyncio.gather(*map(asyncio.wrap_future, runs))


def _process(
    name: str, starts: Mapping[Job, int], server: str | None, ready: Barrier, folder: Path
) -> None:
    system = SYSTEMS[name]

    async def one(job: Job) -> None:
        await asyncio.sleep(starts[job])
        try:
            async with asyncio.timeout(job.seconds + _PATIENCE):
                figures = await Run(system, job.traffic, server).figures()
        except Exception as error:  # the report names it as missing, and the others go on
            print(*job.key, f"failed: {error!r}", file=sys.stderr)
            return
        save(folder, *job.key, figures)
        cost = f"{figures.wasted} wasted, {figures.refused} refused"
        print(*job.key, f"{cost}, lag {figures.lag:.2f} s", file=sys.stderr)

    async def all_of_them() -> None:
        await asyncio.to_thread(ready.wait)  # no system's imports may slow another's check
        await check_sharing(system, server)
        gc.freeze()  # or each full collection walks a large library, and holds the calls up
        await asyncio.to_thread(ready.wait)
        await asyncio.gather(*(one(job) for job in starts if job.system == name))

    logging.disable(logging.CRITICAL)  # every system logs the failures that it is sent
    try:
        system.load()
        asyncio.run(all_of_them())
    except BrokenBarrierError:  # another system did not start, and raises why
        pass
    except BaseException:
        ready.abort()
        raise
