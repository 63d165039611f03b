"""Breakers: the operator's commands, from Python."""

import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python
from temporalio.client import Client
from temporalio.service import RPCError

from recloser.breakers.base import names
from recloser.breakers.base.budget import Budget
from recloser.breakers.base.values import Duration, amount, seconds
from recloser.breakers.circuit.status import Status
from recloser.breakers.limits.state import LimitState, LimitStatus
from recloser.breakers.scorecard.metrics import DAY, Thresholds, checked_thresholds
from recloser.breakers.scorecard.scorecard import Scorecard, of_guards, scorecard
from recloser.breakers.scorecard.state import KEPT_HOURS
from recloser.breakers.task.records import (
    KEPT_ORDERS,
    Effect,
    Explanation,
    ParkedCall,
    Recovery,
    RunStatus,
)
from recloser.client.asking import ask, bounded, describe, read_counts
from recloser.client.orders import give_order, list_matching, no_match, read_named
from recloser.client.runs import parked_in, tell_run
from recloser.temporal.affected import Affected, find_affected
from recloser.temporal.attributes import is_indexed, register_attributes
from recloser.temporal.entries import read_entries
from recloser.temporal.keys import together, with_own_count
from recloser.temporal.limits import LIMIT_WORKFLOWS, raise_limit, read_limit
from recloser.temporal.memos import read_status, status_in
from recloser.temporal.remote import RUNNING
from recloser.temporal.services import among_own, own, workflow_for

# Listings lag by a moment, so up to this many breakers are also read one by one.
_READ_AFRESH = 200


class Breakers:
    """Reads and signals the breakers, gates and tasks of a client's namespace.

    A pattern is a glob over names such as `support.triage@openai:gpt-5.4-mini`. Methods that
    signal say for each match whether the signal took effect; no match raises LookupError.
    `reset` and `probe` lift an operator's lock-out only by its full name.
    """

    def __init__(self, client: Client) -> None:
        self._client = client

    @property
    def client(self) -> Client:
        return self._client

    async def status(self, pattern: str = "*") -> list[Status]:
        """Every matching breaker, gate and guard that is falling back. This needs no worker."""
        if named := await with_own_count(
            self._client, pattern, await read_named(self._client, pattern)
        ):
            return [named] if _is_listed(named) else []
        found, keys, _ = await list_matching(self._client, pattern)
        if len(found) <= _READ_AFRESH:
            statuses = await bounded(read_status(self._client, name) for name in found)
        else:
            statuses = [await status_in(each) for each in found.values()]
        own = {status.name: status for status in statuses if status and _is_listed(status)}
        own |= {name: together(own.get(name), key) for name, key in keys.items()}
        return [own[name] for name in sorted(own)]

    async def show(self, name: str) -> Status:
        """One breaker, gate or guard in an outage; with its transitions, if a worker answers."""
        gate = names.breaker_name(name, names.GATE_ROUTE)
        status = await read_status(self._client, name) or await read_status(self._client, gate)
        answer = status and await ask(
            self._client, workflow_for(self._client, status.name), "status"
        )
        status = await with_own_count(
            self._client, name, Status.model_validate(answer) if answer else status
        )
        if status is None:
            raise no_match(name)
        return status

    async def affected(self, name: str, *, incident: int = 1) -> list[Affected]:
        """The runs that got the fallback or an error in an incident of `name`. The latest is 1."""
        status = await self.show(name)
        if not 1 <= incident <= len(status.incidents):
            raise LookupError(
                f"{name} has no incident {incident}: it shows {len(status.incidents)}"
            )
        return await find_affected(self._client, status.incidents[incident - 1], status.key)

    async def reset(self, pattern: str, *, reason: str = "", operator: str = "") -> list[Effect]:
        return await give_order(
            self._client, "reset", pattern, {"reason": reason, "operator": operator}
        )

    async def probe(self, pattern: str, *, reason: str = "", operator: str = "") -> list[Effect]:
        return await give_order(
            self._client, "probe", pattern, {"reason": reason, "operator": operator}
        )

    async def lock_out(
        self,
        pattern: str,
        *,
        duration: Duration | None = None,
        reason: str = "",
        operator: str = "",
    ) -> list[Effect]:
        """A breaker that has not been used yet can be locked out by its full name.

        A glob over all keys of a route locks out the route, so that it holds for later keys.
        """
        fields: dict[str, Any] = {"reason": reason, "operator": operator}
        if duration is not None:
            fields["duration"] = seconds(duration, "duration", positive=True)
        return await give_order(self._client, "lock_out", pattern, fields)

    async def parked(self, pattern: str = "*") -> list[ParkedCall]:
        """The service's parked calls whose guard or workflow id matches, oldest first."""
        query = RUNNING
        if await is_indexed(self._client):
            query += f" AND {names.STATE_ATTRIBUTE} = 'parked'"
        executions = [execution async for execution in self._client.list_workflows(query)]
        # A call that parked before the attributes were registered is found only by its id.
        if pattern not in (execution.id for execution in executions):
            with suppress(LookupError, RPCError):
                if (named := await describe(self._client, pattern)).close_time is None:
                    executions.append(named)
        calls = [
            call
            for each in await bounded(map(partial(parked_in, self._client), executions))
            for call in each
        ]
        return sorted(
            (c for c in calls if any(names.matches(n, pattern) for n in (c.guard, c.workflow_id))),
            key=lambda call: call.since,
        )

    async def recover(
        self,
        pattern: str,
        action: Recovery,
        *,
        answer: Any = None,
        reason: str = "",
        operator: str = "",
    ) -> list[Effect]:
        """Tell parked calls to retry with a fresh budget, fall back, take `answer`, or abandon."""
        calls = await self.parked(pattern)
        if not calls:
            raise LookupError(f"no parked call matches {pattern!r}")
        order = {"action": action, "reason": reason, "operator": operator}
        order["answer"] = to_jsonable_python(answer)
        orders: dict[str, list[dict[str, Any]]] = {}
        for call in calls:
            orders.setdefault(call.workflow_id, []).append(order | {"call": call.call})

        async def tell(workflow_id: str) -> list[Effect]:
            effects, theirs = [], orders[workflow_id]
            for at in range(0, len(theirs), KEPT_ORDERS):
                some = theirs[at : at + KEPT_ORDERS]
                effects += await tell_run(self._client, workflow_id, names.RECOVER_SIGNAL, some)
            return effects

        return [effect for effects in await bounded(map(tell, orders)) for effect in effects]

    async def raise_budget(self, workflow_id: str, budget: Budget) -> Effect:
        """Raise the limits of a workflow's running tasks to these."""
        await describe(self._client, workflow_id)
        [effect] = await tell_run(
            self._client, workflow_id, names.RAISE_BUDGET_SIGNAL, [budget.to_wire()]
        )
        return effect

    async def limits(self, pattern: str = "*") -> list[LimitStatus]:
        """Every matching limit. Its name also matches all its keys. This needs no worker."""
        now = time.time()
        return [state.status(now) for state in await self._limits(pattern)]

    async def raise_limit(
        self, pattern: str, to: float, *, reason: str = "", operator: str = ""
    ) -> list[Effect]:
        """Allow more until the period turns, or until a deploy changes the amount."""
        order = {"amount": amount(to, "the amount", positive=True), "id": uuid.uuid4().hex}
        order |= {"reason": reason, "operator": operator}
        if not (found := await self._limits(pattern)):
            raise LookupError(f"no limit matches {pattern!r}")
        return await bounded(raise_limit(self._client, each.declared, order) for each in found)

    async def go_on(self, workflow_id: str) -> Effect:
        """Let a workflow's tasks that are stopped for a loop make requests again."""
        await describe(self._client, workflow_id)
        [effect] = await tell_run(self._client, workflow_id, names.GO_ON_SIGNAL, [{}])
        return effect

    async def explain(self, workflow_id: str) -> Explanation:
        """A workflow's troubled calls with their receipts, from its history, and its score."""
        execution = await describe(self._client, workflow_id)
        entries = await read_entries(self._client, execution)
        answer = await ask(self._client, workflow_id, names.RUN_QUERY, seconds=2.0)
        live = RunStatus.model_validate(answer or {})
        stored = [entry.task for entry in entries if entry.task]
        return Explanation(
            workflow_id=workflow_id,
            state=execution.status.name.lower() if execution.status else "unknown",
            calls=tuple(entry.call for entry in entries if entry.call),
            tasks=live.tasks or tuple(stored[-1:]),
            parked=live.parked,
        )

    async def scorecard(
        self,
        window: Duration = DAY,
        *,
        guards: str = "*",
        thresholds: Mapping[str, Thresholds] | None = None,
    ) -> Scorecard:
        """Every metric over the window, which is widened to whole hours. This needs a worker."""
        now, length = time.time(), seconds(window, "window", positive=True)
        if length > (KEPT_HOURS - 1) * 3600:
            raise ValueError(f"counts are kept for under {KEPT_HOURS // 24} days; ask for fewer")
        checked = {n: checked_thresholds(n, t, "thresholds") for n, t in (thresholds or {}).items()}
        hourlies = of_guards(await read_counts(self._client, now - length), guards)
        return scorecard(hourlies, now - length, now, checked)

    async def setup(self) -> list[str]:
        """Register the search attributes, and return those that were missing."""
        return await register_attributes(self._client)

    async def _limits(self, pattern: str) -> list[LimitState]:
        query = f"{LIMIT_WORKFLOWS} AND ExecutionStatus IN ('Running', 'Terminated')"
        ids = {run.id async for run in self._client.list_workflows(among_own(self._client, query))}
        wanted = own(self._client, names.limit_id(names.as_keyed(pattern)))
        ids = {id for id in ids if names.matches(id, wanted) or names.matches(id, f"{wanted}~*")}
        if len(wanted) <= 255:  # listings lag behind a new one
            ids.add(wanted)
        states = await bounded(read_limit(self._client, id) for id in sorted(ids))
        return [state for state in states if state and state.declared.owner is None]


def _is_listed(status: Status) -> bool:
    return not status.gateless or status.falling_back is not None
