"""Runs every system through every scenario, each system in a process of its own."""

import asyncio
import logging
import multiprocessing
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from itertools import chain
from threading import Barrier, BrokenBarrierError
from typing import NamedTuple

from benchmarks.peers.scenarios import SCENARIOS
from benchmarks.peers.servers import redis_server, temporal_server
from benchmarks.peers.systems import SYSTEMS
from benchmarks.peers.trial import Figures, Trial, check_sharing

_QUICK = 0.4
_SHARING = "sharing"


class Cell(NamedTuple):
    system: str
    scenario: str
    workers: int


@dataclass(frozen=True)
class Matrix:
    systems: Sequence[str]
    scenarios: Sequence[str]
    workers: Sequence[int]
    seed: int
    rate: int
    quick: bool

    def run(self) -> dict[Cell, Figures]:
        """The systems run side by side, so that all meet the same noise from the machine."""
        context, count = multiprocessing.get_context("spawn"), len(self.systems)
        with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
            ready = manager.Barrier(count)
            runs = [pool.submit(self._run_system, name, ready) for name in self.systems]
            return dict(chain.from_iterable(run.result() for run in runs))

    def _run_system(self, name: str, ready: Barrier) -> list[tuple[Cell, Figures]]:
        logging.disable(logging.CRITICAL)  # every system logs the failures that it is sent
        try:
            return asyncio.run(self._run_cells(name, ready))
        except BrokenBarrierError:  # another system did not start, and raises why
            return []
        except BaseException:
            ready.abort()
            raise

    async def _run_cells(self, name: str, ready: Barrier) -> list[tuple[Cell, Figures]]:
        system, results = SYSTEMS[name], []
        cells = {
            f"{scenario}-{workers}": Cell(name, scenario, workers)
            for scenario in self.scenarios
            for workers in self.workers
        }
        async with _server(system.server, [_SHARING, *cells]) as server:
            await check_sharing(system, _SHARING, server)
            await asyncio.to_thread(ready.wait)  # no system's imports may slow another's traffic
            for label, cell in cells.items():
                scenario = SCENARIOS[cell.scenario].shortened(_QUICK if self.quick else 1)
                trial = Trial(scenario, self.seed, self.rate)
                figures = await trial.run(system, cell.workers, label, server)
                progress = f"{name} {label}: {figures.wasted} wasted, lag {figures.lag:.2f} s"
                print(progress, file=sys.stderr)
                results.append((cell, figures))
        return results


def _server(kind: str | None, names: Sequence[str]) -> AbstractAsyncContextManager[str | None]:
    if kind == "temporal":
        return temporal_server(names)
    return redis_server() if kind == "redis" else nullcontext()
