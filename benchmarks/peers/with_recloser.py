"""recloser: one guard with two models. It is told nothing about empty answers or credit."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio.client import Client
from temporalio.worker import Worker

from benchmarks.peers.plain import sdk_client
from benchmarks.peers.scenarios import PRICE, ROUTES, THRESHOLD
from benchmarks.peers.systems import Ask, Site
from recloser import BreakerPolicy, Budget, Guard, Model, RecloserPlugin


@asynccontextmanager
async def worker(site: Site) -> AsyncIterator[Ask]:
    assert site.server is not None
    queue = uuid.uuid4().hex  # its own, so that it gets the calls that a peer's worker would
    guard = Guard(
        "peers",
        routes=[Model(f"fake:{route}", price=PRICE) for route in ROUTES],
        budget=Budget(attempts=len(ROUTES)),
        breaker=BreakerPolicy(THRESHOLD, cooldown=site.cooldown, max_cooldown=site.cooldown),
    )

    async def ask(text: str) -> str:
        return (await guard.execute(client, text, task_queue=queue)).value

    async with sdk_client(site) as sdk:
        plugin = RecloserPlugin([guard], providers={"fake": sdk})
        client = await Client.connect(site.server, namespace=site.name, plugins=[plugin])
        grace = timedelta(seconds=5)
        async with Worker(client, task_queue=queue, graceful_shutdown_timeout=grace):
            yield ask
