"""Talking to a breaker or scorecard workflow: signals out, a cached view back.

Neither ever holds a call up for long. When the workflow is slow or gone, calls go on.
"""

import asyncio
import contextvars
import logging
import math
import time
from collections.abc import Callable, Coroutine
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from recloser.breakers.base import names
from recloser.breakers.base.text import markdown
from recloser.breakers.circuit.memo import fitted
from recloser.breakers.circuit.providers.letters import Letter
from recloser.breakers.circuit.providers.provider import ProviderState
from recloser.breakers.circuit.state import BreakerState, ControlState
from recloser.breakers.circuit.status import Identity, Status
from recloser.breakers.scorecard.state import ScorecardState
from recloser.breakers.views.pages import introduction
from recloser.temporal.memos import RPC_TIMEOUT, TASK_TIMEOUT, read_status
from recloser.temporal.services import own, workflow_for

logger = logging.getLogger("recloser")

RUNNING = "ExecutionStatus = 'Running'"
_LONGEST_LOOK = 1.0
_WRAPPED = (names.BATCH_SIGNAL, names.GROUP_SIGNAL, names.DIRECT_SIGNAL)
# By the route of an identity. Any other is a breaker's.
_KINDS: dict[str, tuple[str, type[ControlState]]] = {
    names.GATE_ROUTE: (names.SCORECARD_WORKFLOW, ScorecardState),
    "": (names.PROVIDER_WORKFLOW, ProviderState),
}
_HINT = (
    'Its state is under **Current Details**; "open" means that traffic is stopped. '
    "To act, use **More Actions**, then **Send a Signal**. "
    "Terminating it loses its record, and lifts no lock-out."
)


def in_background(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    # A clean context, or the work would belong to the trace of whichever call set it off.
    return asyncio.create_task(work, context=contextvars.Context())


async def signal_with_start(client: Client, identity: Identity, signal: str, payload: Any) -> None:
    """Signal a breaker or gate, starting its workflow if it is new, retired or terminated."""
    handle = client.get_workflow_handle(workflow_for(client, identity.name))
    args = [payload]
    if signal in _WRAPPED:
        signal, args = names.MESSAGE_SIGNAL, [signal, payload]
    try:
        await handle.signal(signal, args=args, rpc_timeout=RPC_TIMEOUT)
    except RPCError as error:
        if error.status is not RPCStatusCode.NOT_FOUND:
            raise
        last = await read_status(client, identity.name)
        await start(client, identity, last, start_signal=signal, start_signal_args=args)


@activity.defn(name=names.SEND_ACTIVITY)
async def send_letters(messages: list[dict[str, Any]]) -> None:
    client, letters = activity.client(), [Letter.model_validate(each) for each in messages]

    async def send_in_order(name: str) -> None:
        for each in (letter for letter in letters if letter.to.name == name):
            try:
                await signal_with_start(client, each.to, each.signal, each.payload)
            except RPCError as error:
                if may_pass(error):
                    raise
                logger.warning("A signal for %s is lost: %s", name, error)

    await asyncio.gather(*map(send_in_order, {letter.to.name for letter in letters}))


async def start(client: Client, identity: Identity, last: Status | None, **signal: Any) -> None:
    """Start its workflow unless one runs, from the `last` status if there is one."""
    workflow, kind = _KINDS.get(identity.route, (names.BREAKER_WORKFLOW, BreakerState))
    state = kind(identity=identity)
    first = state.resuming(last).to_wire() if last else {"identity": identity.to_wire()}
    await client.start_workflow(
        workflow,
        args=[first, names.FORMAT_2],
        id=workflow_for(client, identity.name),
        task_queue=own(client, names.CONTROL_QUEUE),
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        task_timeout=TASK_TIMEOUT,
        # Workers must see the lock-out before the new run's first task, too.
        memo={names.TAG: fitted(last)} if last else None,
        static_summary=markdown(introduction(identity).text),
        static_details=_HINT,
        rpc_timeout=RPC_TIMEOUT,
        **signal,
    )


class StatusPoller:
    """Keeps a view of one workflow's status fresh while it is in use, and only then."""

    def __init__(self, client: Client, identity: Identity, see: Callable[[Status], None]) -> None:
        self._client, self._identity, self._see = client, identity, see
        self._read_at = self._asked_at = -math.inf
        self._reading: asyncio.Task[None] | None = None
        self._has_warned = False

    @property
    def age(self) -> float:
        return time.monotonic() - self._read_at

    def refresh(self, older_than: float) -> None:
        if self.age > older_than and self._reading is None:
            self._asked_at = time.monotonic()
            self._reading = in_background(self._read())

    async def look(self, older_than: float, patience: float) -> None:
        """Wait briefly for a new view, if this one is too old."""
        self.refresh(min(older_than, 1.0))
        if self._reading is not None and self.age > older_than:
            waited = time.monotonic() - self._asked_at
            left = min(_LONGEST_LOOK - waited, patience)
            if self.age == math.inf:  # with no view at all, going on would ignore a lock-out
                left = RPC_TIMEOUT.total_seconds() - waited
            await asyncio.wait([self._reading], timeout=max(0.0, left))

    async def _read(self) -> None:
        try:
            status = await read_status(self._client, self._identity.name)
            self._see(status or Status.of(self._identity))
            self._read_at = self._asked_at
        except Exception as error:
            # A wrong codec or a missing right lasts, and hides every lock-out meanwhile.
            is_news = not (may_pass(error) or self._has_warned)
            self._has_warned |= is_news
            log = logger.warning if is_news else logger.debug
            log("Cannot read %s, so its last view stands: %s", self._identity.name, error)
            self._read_at = time.monotonic()
        finally:
            self._reading = None


def may_pass(error: BaseException) -> bool:
    hopeless = (RPCStatusCode.INVALID_ARGUMENT, RPCStatusCode.PERMISSION_DENIED)
    return isinstance(error, RPCError) and error.status not in hopeless
