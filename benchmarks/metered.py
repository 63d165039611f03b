"""A local server whose database writes can be counted, and a way to keep calls in flight."""

import asyncio
import re
import socket
import statistics
import urllib.request
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from recloser.testing import LocalServer

T = TypeVar("T")

_WRITES = re.compile(
    r'^persistence_requests\{.*operation="(?:Create|Update)WorkflowExecution".*\} (\S+)$', re.M
)
# What a relay or a command can ask of the server. Workers' long polls are left out.
_REQUESTS = re.compile(
    r'^service_requests\{.*operation="(?:Describe|Signal\w*|Update|Query|Count|List)Workflow'
    r'.*service_name="frontend".*\} (\S+)$',
    re.M,
)


class MeteredServer(LocalServer):
    def __init__(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._meter = free.getsockname()[1]
        super().__init__(metrics_port=self._meter)

    async def _count(self, series: re.Pattern[str]) -> int:
        await asyncio.sleep(1.5)  # the server publishes its counters once a second
        with urllib.request.urlopen(f"http://127.0.0.1:{self._meter}/metrics") as reply:
            values = series.findall(reply.read().decode())
        if not values:
            raise LookupError(f"this server has no metric like {series.pattern}")
        return int(sum(map(float, values)))

    async def writes(self) -> int:
        """Writes of workflow state so far."""
        return await self._count(_WRITES)

    async def requests(self) -> int:
        return await self._count(_REQUESTS)


async def in_flight(count: int, at_once: int, work: Callable[[int], Awaitable[object]]) -> None:
    numbers = iter(range(count))

    async def lane() -> None:
        for number in numbers:
            await work(number)

    await asyncio.gather(*(lane() for _ in range(at_once)))


def spread(ratios: Sequence[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def rotated(items: Sequence[T], by: int) -> list[T]:
    """So that none always goes first."""
    first = by % len(items)
    return [*items[first:], *items[:first]]
