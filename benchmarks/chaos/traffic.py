"""Starts the tasks as fast as they end, and collects how each ends and what its history shows."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from random import Random
from typing import TypeVar, get_args

from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from benchmarks.chaos.app import CAP, PACE, PACE_REQUESTS, TOPIC, Bill, Kind, Order
from benchmarks.chaos.attempts import attempts_in
from benchmarks.chaos.forms import Form
from benchmarks.chaos.record import Record
from benchmarks.chaos.ticket import Ticket
from benchmarks.chaos.waiting import PATIENCE, eventually
from recloser import Budget, read_stream
from recloser.breakers.base.names import DEFAULT_QUEUE

T = TypeVar("T")

_TENANTS = ("acme", "bolt")
_TASK_SECONDS = 30


async def run_tasks(
    client: Client, form: Form, seed: int, record: Record, faults_are_over: Callable[[], bool]
) -> None:
    """The form's tasks, and more for as long as the faults last, so that each falls on traffic."""
    slots = asyncio.Semaphore(form.at_once)
    async with asyncio.TaskGroup() as group:
        for number, order in enumerate(_orders(form, Random(seed))):
            await slots.acquire()
            # With one task stuck the run has failed, and more would only make it long.
            if record.is_stuck or (number >= form.tasks and faults_are_over()):
                return
            group.create_task(_run(client, order, record)).add_done_callback(
                lambda _: slots.release()
            )
            await asyncio.sleep(1 / form.tasks_a_second)


def _orders(form: Form, random: Random) -> Iterator[Order]:
    kinds = [kind for kind, count in form.mix.items() for _ in range(count)]
    decks = (random.sample(kinds, len(kinds)) for _ in itertools.count())
    for kind in itertools.chain.from_iterable(decks):
        # A task needs up to three requests of about $0.001, so a few failures reach either limit.
        # A lost worker takes 8 s to notice, so a kill or a restart reaches the shorter times.
        seconds = random.uniform(5, _TASK_SECONDS)
        budget = Budget(random.randint(3, 6), seconds, random.uniform(0.0035, 0.006))
        calls = 3 if kind == "paced" else 2
        yield Order(kind=kind, budget=budget, calls=calls, tenant=random.choice(_TENANTS))


async def await_recovery(client: Client, form: Form, record: Record) -> None:
    """With the faults over, run tasks of each kind until one is served in full.

    Also go on until each limit has refused a call, as a slow machine may not have got so far.
    """

    async def one_more(kind: Kind, calls: int = 1) -> bool:
        budget = Budget(calls + 4, _TASK_SECONDS, 0.1)
        order = Order(kind=kind, budget=budget, calls=calls, tenant=_TENANTS[0])
        bill = await _run(client, order, record)
        is_seen = kind != "streamed" or record.has_streamed_early
        return isinstance(bill, Bill) and bill.served_in_full and is_seen

    async def recover(kind: Kind) -> None:
        if await eventually(lambda: one_more(kind)):
            record.recovered.add(kind)

    async def exhaust(limit: str, kind: Kind, *, calls: int = 1, tasks: int = 1) -> None:
        async def has_refused() -> bool:
            if not record.refusals[limit]:
                await asyncio.gather(*(one_more(kind, calls) for _ in range(tasks)))
            return record.refusals[limit] > 0

        await eventually(has_refused)

    await asyncio.gather(
        *map(recover, get_args(Kind)),
        exhaust(CAP, "sorting", tasks=form.at_once),
        exhaust(PACE, "paced", calls=4 * PACE_REQUESTS),
    )


async def _run(client: Client, order: Order, record: Record) -> Bill | str:
    id = f"task-{len(record.orders)}"
    record.orders[id] = order
    ending: Bill | str
    try:
        async with asyncio.timeout(PATIENCE):
            ending = await _bill(client, id, order, record)
    except WorkflowFailureError as failure:
        ending = f"failed: {failure.cause}"
    except TimeoutError:
        ending, record.is_stuck = f"not ended after {PATIENCE} s", True
    record.end(id, ending)
    return ending


async def _bill(client: Client, id: str, order: Order, record: Record) -> Bill:
    async def start() -> None:
        once = WorkflowIDReusePolicy.REJECT_DUPLICATE
        with suppress(WorkflowAlreadyStartedError):
            await client.start_workflow(
                Ticket.run, order, id=id, task_queue=DEFAULT_QUEUE, id_reuse_policy=once
            )

    async def read() -> None:
        record.pieces[id] = [piece async for piece in read_stream(client, id, TOPIC)]

    handle = client.get_workflow_handle_for(Ticket.run, id)
    await _patiently(start)
    if order.kind == "streamed":
        await _patiently(read)
    bill = await _patiently(handle.result)
    record.attempts.extend(attempts_in(await _patiently(handle.fetch_history)))
    return bill


async def _patiently(request: Callable[[], Awaitable[T]]) -> T:
    while True:
        with suppress(RPCError):  # the server is away
            return await request()
        # The SDK turns a cancellation into an RPCError, which must not hide that time is up.
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        await asyncio.sleep(0.5)
