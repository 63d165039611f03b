"""What a worker's links to caps and to paces share: one request at a time, and its failure."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from temporalio.client import Client

from recloser.breakers.base.faults import Fault
from recloser.breakers.base.hints import described
from recloser.breakers.base.text import brief
from recloser.breakers.limits.limit import Terms
from recloser.breakers.limits.state import Answer, Request
from recloser.temporal.limits import lease
from recloser.temporal.remote import in_background

logger = logging.getLogger("recloser")

# A longer wait is a workflow's timer, so that it takes up none of the worker's slots.
LONGEST_WAIT = 2.5

_KEEPS_ASKING = 120.0


class Demand(NamedTuple):
    """One attempt's demand on one limit. Its times are monotonic."""

    id: str
    spender: str
    weight: float
    # It waits no longer than this in all, and only until `leaves` on this worker.
    gives_up: float
    leaves: float
    has_waited: bool


# Takes what the attempt really used.
Settle = Callable[[float], None]


class LimitLink:
    def __init__(self, client: Client, terms: Terms, started: float) -> None:
        self.declared = self.terms = terms
        self._lost_at: float | None = None
        self._client, self._started = client, started
        self._spenders: Counter[str] = Counter()
        self._serving: asyncio.Task[None] | None = None
        self._nudged = asyncio.Event()
        self._must_announce = False

    @property
    def is_reachable(self) -> bool:
        return self._lost_at is None

    @property
    def is_busy(self) -> bool:
        return self._serving is not None and not self._serving.done()

    def announce(self) -> None:
        """Make a request soon, even if no attempt is waiting."""
        self._must_announce = True
        self.nudge()

    def nudge(self) -> None:
        self._nudged.set()
        self._tend()

    async def close(self) -> None:
        if self._serving is not None:
            self._serving.cancel()
            await asyncio.wait([self._serving])

    def refusal(self, why: str, retry_after: float | None = None) -> Fault:
        return Fault.of("over_limit", brief(f"{self.terms.title} {why}"), retry_after)

    def wait(self, seconds: float) -> Fault:
        return Fault.of("paced", brief(f"{self.terms.title} makes the attempt wait"), seconds)

    def _tend(self) -> None:
        if not self.is_busy:
            self._serving = in_background(self._serve())

    async def _serve(self) -> None:
        """Talk to the workflow for as long as there is anything to say."""
        raise NotImplementedError

    def _credit(self, spender: str, used: float) -> None:
        self._spenders.update({spender: used})

    async def _ask(self, **part: Any) -> Answer | None:
        spenders, self._spenders = self._spenders, Counter()
        uptime = time.monotonic() - self._started
        request = Request(terms=self.declared, uptime=uptime, spenders=spenders, **part)
        try:
            answer = await lease(self._client, request)
            if answer.slice is None and answer.turns is None:
                raise ValueError(f"a later deploy has made it {answer.terms.allowance}")
        except Exception as error:
            if self.is_reachable:
                logger.warning("%s is out of reach: %s", brief(self.terms.title), described(error))
            # It asks until it is answered, so that no attempt goes by an old failure.
            self._lost_at = self._lost_at or time.monotonic()
            self._must_announce = time.monotonic() - self._lost_at < _KEEPS_ASKING
            self._lost_at = self._lost_at if self._must_announce else None
            return None
        if not self.is_reachable:
            logger.warning("%s is in reach again", brief(self.terms.title))
        self.terms, self._lost_at = answer.terms, None
        return answer


async def signalled(event: asyncio.Event, seconds: float) -> None:
    """Wait for the event, for so long at most."""
    try:
        async with asyncio.timeout(seconds):
            await event.wait()
    except TimeoutError:
        return
