"""How many tasks answer inside a 2 s deadline when their model never says a word."""

import argparse
import asyncio
import logging
import os
import statistics
import time

from temporalio.worker import Worker

from benchmarks.deadline_app import DEADLINE, Hurried, silent
from benchmarks.metered import in_flight
from benchmarks.options import positive
from recloser import RecloserPlugin
from recloser.testing import LocalServer, Provider, silence


async def main(tasks: int, at_once: int) -> None:
    waits: list[float] = []
    with Provider() as provider:
        os.environ.update(provider.env("fake"))
        provider.script("silent", silence())
        async with LocalServer() as server:
            client = await server.connect(plugins=[RecloserPlugin([silent])])

            async def run(number: int) -> None:
                began = time.perf_counter()
                await client.execute_workflow(Hurried.run, id=f"task-{number}", task_queue="bench")
                waits.append(time.perf_counter() - began)

            async with Worker(client, task_queue="bench", workflows=[Hurried]):
                await in_flight(tasks, at_once, run)
        print(
            f"Deadline: {sum(wait <= DEADLINE for wait in waits)} of {tasks} tasks answered within "
            f"{DEADLINE} s, as the client saw it, {at_once} at a time "
            f"(median {statistics.median(waits):.2f} s, slowest {max(waits):.2f} s); "
            f"the model was asked {len(provider.requests())} times"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=positive, default=100)
    parser.add_argument("--at-once", type=positive, default=5)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    asyncio.run(main(options.tasks, options.at_once))
