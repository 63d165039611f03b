"""The workflows of one `recloser run`. None outlives the run for long."""

import asyncio
import contextlib
import inspect
import uuid
from collections.abc import Iterable, Mapping
from datetime import timedelta
from itertools import count
from typing import Any

from temporalio.client import Client
from temporalio.service import RPCError

from recloser.breakers.base.names import GATE_ROUTE, breaker_name
from recloser.breakers.call.receipts import Result
from recloser.breakers.circuit.status import State, Status
from recloser.breakers.spec.routes import Activity
from recloser.cli.rows import Row
from recloser.cli.serve.patience import Patience
from recloser.memory.observing import Observe
from recloser.temporal.memos import RPC_TIMEOUT, read_status
from recloser.temporal.remote import RUNNING
from recloser.workflows.guard.guard import Guard, spec_of, with_companions
from recloser.workflows.guard.remote_call import RemoteCall

# For what no budget times: a slow start, and the fallback.
_SPARE_SECONDS = 600.0


class Calls:
    """`name` is shared by all the runs of one output file."""

    def __init__(
        self,
        client: Client,
        guard: Guard[Any],
        key: str | None,
        arguments: Mapping[int, Any],
        name: str,
    ) -> None:
        self._client, self._key, self._arguments, self._name = client, key, arguments, name
        self._spec, self._specs = spec_of(guard), [spec_of(each) for each in with_companions(guard)]
        self.queue = f"{name}-{uuid.uuid4().hex[:6]}"
        self._numbers = count(1)
        # Only one that awaits can run an activity, and so have an effect. Observe's awaits no work.
        awaits = inspect.iscoroutinefunction(self._spec.fallback)
        self.fallback_may_act = awaits and not isinstance(guard, Observe)
        # A parked call may begin one more round just before its wait is up.
        longest = sum(2 * (each.budget.time or 0) + (each.park or 0) for each in self._specs)
        self._lifetime = timedelta(seconds=longest + _SPARE_SECONDS)

    def new_id(self, row: Row) -> str:
        return f"{self.queue}-line-{row.line}-{next(self._numbers)}"

    async def make(self, row: Row, id: str) -> Result[Any]:
        args = [self._arguments[row.line]]
        call = RemoteCall(self._client, self._spec, args, self.queue, self._key, id, self._lifetime)
        return await call.result(None)

    async def end(self, ids: Iterable[str]) -> None:
        """Nobody will serve their queue again."""
        handles = map(self._client.get_workflow_handle, ids)
        reason = "recloser run was stopped"
        endings = (each.terminate(reason=reason, rpc_timeout=RPC_TIMEOUT) for each in handles)
        await asyncio.gather(*endings, return_exceptions=True)

    async def end_earlier_runs(self) -> None:
        query = f"WorkflowId STARTS_WITH '{self._name}-' AND {RUNNING}"
        with contextlib.suppress(RPCError):  # their lifetime ends them anyway
            await self.end([each.id async for each in self._client.list_workflows(query)])

    async def troubles(self) -> list[Status]:
        spec = self._spec
        breakers = [breaker_name(spec.name, route.name, self._key) for route in spec.routes]
        return [
            status
            for name in (*breakers, breaker_name(spec.name, GATE_ROUTE))
            if (status := await read_status(self._client, name))
            and status.state is not State.CLOSED
        ]

    async def patience(self, seconds: float) -> Patience:
        causes = {each.route: each.cause for each in await self.troubles() if each.cause}
        routes = [route for spec in self._specs for route in spec.routes]
        once = {each.name for each in routes if isinstance(each, Activity) and not each.idempotent}
        return Patience(seconds, causes, once)
