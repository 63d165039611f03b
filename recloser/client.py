"""Breakers: the operator's commands, from Python."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python
from temporalio.client import (
    Client,
    WorkflowExecution,
    WorkflowExecutionDescription,
    WorkflowQueryFailedError,
)
from temporalio.service import RPCError, RPCStatusCode
from tenacity import AsyncRetrying, retry_if_exception, wait_fixed

from recloser.breakers.base import names
from recloser.breakers.base.budget import Budget
from recloser.breakers.base.values import Duration, amount, seconds
from recloser.breakers.circuit.machine import Machine, obey
from recloser.breakers.circuit.status import Action, Change, Identity, Order, State, Status
from recloser.breakers.limits.state import LimitState, LimitStatus
from recloser.breakers.scorecard.metrics import DAY, Thresholds, checked_thresholds
from recloser.breakers.scorecard.scorecard import Scorecard, of_guards, scorecard
from recloser.breakers.scorecard.state import KEPT_HOURS, HourlyCounts
from recloser.breakers.task.records import (
    KEPT_ORDERS,
    LISTED_PARKED,
    Effect,
    Explanation,
    ParkedCall,
    Recovery,
    RunStatus,
)
from recloser.temporal.affected import Affected, find_affected
from recloser.temporal.attributes import is_indexed, register_attributes
from recloser.temporal.entries import read_entries
from recloser.temporal.keys import may_match_keys, read_keys, together, with_own_count
from recloser.temporal.limits import LIMIT_WORKFLOWS, raise_limit, read_limit
from recloser.temporal.memos import CONTROL_WORKFLOWS, read_status, status_in
from recloser.temporal.remote import RUNNING, may_pass, signal_with_start
from recloser.temporal.restarts import restart
from recloser.temporal.services import among_own, own, service_of, workflow_for

T = TypeVar("T")

_AT_ONCE = 20
# Listings lag by a moment, so up to this many breakers are also read one by one.
_READ_AFRESH = 200
_ANSWER_SECONDS = 10.0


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
        if named := await with_own_count(self._client, pattern, await self._named(pattern)):
            return [named] if _is_listed(named) else []
        found, keys = await self._listed(pattern)
        if len(found) <= _READ_AFRESH:
            statuses = await _bounded(read_status(self._client, name) for name in found)
        else:
            statuses = [await status_in(each) for each in found.values()]
        own = {status.name: status for status in statuses if status and _is_listed(status)}
        own |= {name: together(own.get(name), key) for name, key in keys.items()}
        return [own[name] for name in sorted(own)]

    async def show(self, name: str) -> Status:
        """One breaker, gate or guard in an outage; with its transitions, if a worker answers."""
        gate = names.breaker_name(name, names.GATE_ROUTE)
        status = await read_status(self._client, name) or await read_status(self._client, gate)
        answer = status and await self._query(workflow_for(self._client, status.name), "status")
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
        return await self._order("reset", pattern, {"reason": reason, "operator": operator})

    async def probe(self, pattern: str, *, reason: str = "", operator: str = "") -> list[Effect]:
        return await self._order("probe", pattern, {"reason": reason, "operator": operator})

    async def lock_out(
        self,
        pattern: str,
        *,
        duration: Duration | None = None,
        reason: str = "",
        operator: str = "",
    ) -> list[Effect]:
        """A breaker that has not been used yet can be locked out by its full name."""
        fields: dict[str, Any] = {"reason": reason, "operator": operator}
        if duration is not None:
            fields["duration"] = seconds(duration, "duration", positive=True)
        return await self._order("lock_out", pattern, fields)

    async def parked(self, pattern: str = "*") -> list[ParkedCall]:
        """The service's parked calls whose guard or workflow id matches, oldest first."""
        query = RUNNING
        if await is_indexed(self._client):
            query += f" AND {names.STATE_ATTRIBUTE} = 'parked'"
        executions = [execution async for execution in self._client.list_workflows(query)]
        # A call that parked before the attributes were registered is found only by its id.
        if pattern not in (execution.id for execution in executions):
            with suppress(LookupError, RPCError):
                if (named := await self._describe(pattern)).close_time is None:
                    executions.append(named)
        calls = [call for each in await _bounded(map(self._parked_in, executions)) for call in each]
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
                effects += await self._tell(workflow_id, names.RECOVER_SIGNAL, some)
            return effects

        return [effect for effects in await _bounded(map(tell, orders)) for effect in effects]

    async def raise_budget(self, workflow_id: str, budget: Budget) -> Effect:
        """Raise the limits of a workflow's running tasks to these."""
        await self._describe(workflow_id)
        [effect] = await self._tell(workflow_id, names.RAISE_BUDGET_SIGNAL, [budget.to_wire()])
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
        return await _bounded(raise_limit(self._client, each.declared, order) for each in found)

    async def go_on(self, workflow_id: str) -> Effect:
        """Let a workflow's tasks that are stopped for a loop make requests again."""
        await self._describe(workflow_id)
        [effect] = await self._tell(workflow_id, names.GO_ON_SIGNAL, [{}])
        return effect

    async def explain(self, workflow_id: str) -> Explanation:
        """A workflow's troubled calls with their receipts, from its history, and its score."""
        execution = await self._describe(workflow_id)
        entries = await read_entries(self._client, execution)
        answer = await self._query(workflow_id, names.RUN_QUERY, seconds=2.0)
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
        states = await _bounded(read_limit(self._client, id) for id in sorted(ids))
        return [state for state in states if state and state.declared.owner is None]

    async def _parked_in(self, execution: WorkflowExecution) -> list[ParkedCall]:
        try:
            calls = await execution.memo_value(names.PARKED_MEMO, None) or ()
        except Exception:  # it has another codec, and so is another service's
            return []
        if len(calls) >= LISTED_PARKED and (
            live := await self._query(execution.id, names.RUN_QUERY)
        ):
            calls = live["parked"]
        parked = map(ParkedCall.model_validate, calls)
        return [call for call in parked if call.service == service_of(self._client)]

    async def _named(self, pattern: str) -> Status | None:
        """A full name needs no listing, which is slow among thousands and lags behind new ones."""
        return await read_status(self._client, pattern) if Identity.named(pattern) else None

    async def _listed(self, pattern: str) -> tuple[dict[str, WorkflowExecution], dict[str, Status]]:
        """The matching workflows, and the matching keys that their routes count."""
        query = f"{CONTROL_WORKFLOWS} AND ExecutionStatus IN ('Running', 'Terminated')"
        found: dict[str, WorkflowExecution] = {}
        routes: dict[str, Status] = {}
        async for run in self._client.list_workflows(among_own(self._client, query)):
            name, status = names.name_of(run.id), await status_in(run)
            known = status or Identity.named(name)
            is_breaker = run.close_time is None and run.workflow_type == names.BREAKER_WORKFLOW
            # Until a worker has served it, a breaker has no memo to say whether it has keys.
            may_have_keys = status.counted_keys if status else known and known.key is None
            if is_breaker and known and may_have_keys and may_match_keys(name, pattern):
                routes[name] = known if isinstance(known, Status) else Status.of(known)
            if not names.matches_breaker(name, known.guard if known else "", pattern):
                continue
            if is_breaker or (status and run.close_time is None):
                found[name] = run
            elif status and name not in found and await read_status(self._client, name):
                found[name] = run  # terminated, with a lock-out that no later run has ended
        return dict(sorted(found.items())), {
            name: key
            for keys in await _bounded(read_keys(self._client, each) for each in routes.values())
            for name, key in keys.items()
            if names.matches_breaker(name, key.guard, pattern)
        }

    async def _order(self, action: Action, pattern: str, fields: dict[str, Any]) -> list[Effect]:
        order = fields | {"id": uuid.uuid4().hex}
        keys: dict[str, Status] = {}
        # A guard with no gate is listed for its outage. An order would stop none of its calls.
        if named := await self._named(pattern):
            found = [] if named.gateless and action != "reset" else [pattern]
        elif counted := await with_own_count(self._client, pattern, None):
            found, keys = [], {pattern: counted}
        else:
            listed, keys = await self._listed(pattern)
            found = [name for name, run in listed.items() if not await _is_gateless(run)]
        may_start = action == "lock_out" and (bool(keys) or not found)
        indexed = may_start and await is_indexed(self._client)

        async def give(name: str) -> Effect:
            given = order | {"by_glob": name != pattern}
            if name in keys and action == "lock_out":
                identity = Identity.model_validate(keys[name].to_wire()).but(indexed=indexed)
                await signal_with_start(self._client, identity, action, given)
            elif not await self._signal(name, action, given):
                return _without_workflow(name, action, is_counted=name in keys)
            return await self._effect(name, order["id"])

        if found or keys:
            return await _bounded(map(give, sorted({*found, *keys})))
        unused = Identity.named(pattern) if action == "lock_out" else None
        if unused is None:
            raise no_match(pattern)
        if unused.route == names.GATE_ROUTE:
            raise LookupError(f"guard {unused.guard!r} has no gate: it names no critical metric")
        await signal_with_start(self._client, unused.but(indexed=indexed), action, order)
        effect = await self._effect(unused.name, order["id"])
        unless = "" if unused.key else ", except perhaps with keys"
        doubt = f"it had not been used{unless}: check the name"
        return [effect.but(message=f"{effect.message} ({doubt})")]

    async def _signal(self, name: str, action: Action, order: dict[str, Any]) -> bool:
        send = partial(self._send, workflow_for(self._client, name), action, order)
        return await send() or (await restart(self._client, name) and await send())

    async def _effect(self, name: str, order: str) -> Effect:
        # A query is answered after the signals that came before it.
        answer = await self._query(workflow_for(self._client, name), "status")
        changes = () if answer is None else Status.model_validate(answer).changes
        change = next((each for each in changes if each.order == order), None)
        return Effect.unconfirmed(name) if change is None else _effect_of(name, change)

    async def _tell(
        self, workflow_id: str, signal: str, orders: list[dict[str, Any]]
    ) -> list[Effect]:
        """Send a user's workflow some orders, then ask once what came of them."""
        effects: dict[str, Effect] = {}
        for fields in orders:
            id = uuid.uuid4().hex
            if await self._send(workflow_id, signal, fields | {"id": id}):
                effects[id] = Effect.unconfirmed(workflow_id)
        answer = await self._query(workflow_id, names.RUN_QUERY) if effects else None
        for each in RunStatus.model_validate(answer or {}).orders:
            if each.order in effects:
                effects[each.order] = Effect(
                    name=workflow_id, took_effect=each.took_effect, message=each.message
                )
        too_late = Effect(name=workflow_id, took_effect=False, message="the workflow has ended")
        return [*effects.values(), *[too_late] * (len(orders) - len(effects))]

    async def _send(self, workflow_id: str, signal: str, payload: Any) -> bool:
        try:
            await self._client.get_workflow_handle(workflow_id).signal(signal, payload)
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:
                return False
            raise
        return True

    async def _query(self, workflow_id: str, query: str, seconds: float = _ANSWER_SECONDS) -> Any:
        """None if no worker answers in time."""
        try:
            async with asyncio.timeout(seconds):
                handle = self._client.get_workflow_handle(workflow_id)
                return await handle.query(query, rpc_timeout=timedelta(seconds=seconds + 1))
        except (TimeoutError, RPCError, WorkflowQueryFailedError):
            return None

    async def _describe(self, workflow_id: str) -> WorkflowExecutionDescription:
        try:
            return await self._client.get_workflow_handle(workflow_id).describe()
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:
                raise LookupError(f"no workflow has the id {workflow_id!r}") from None
            raise


def _is_listed(status: Status) -> bool:
    return not status.gateless or status.falling_back is not None


async def _is_gateless(run: WorkflowExecution) -> bool:
    status = await status_in(run)
    return status is not None and status.gateless


def _without_workflow(name: str, action: Action, *, is_counted: bool) -> Effect:
    """A key that only its route counts is closed, and needs no workflow to stay so."""
    if not is_counted:
        return Effect(name=name, took_effect=False, message="its workflow has ended")
    return _effect_of(name, obey(Machine(), Order(action=action), time.time()).changes[-1])


def _effect_of(name: str, change: Change) -> Effect:
    return Effect(
        name=name, took_effect=change.took_effect, message=_outcome(change), state=change.after
    )


def _outcome(change: Change) -> str:
    if change.took_effect:
        probes = "; the next call probes" if change.event == "probe" else ""
        return f"{change.before} -> {change.after}{probes}"
    if change.event == "lock_out":
        return "no effect, as it is already locked out for longer"
    if change.before is State.LOCKED_OUT or change.event == "reset":
        return "skipped, as an operator locked it out; give its full name to lift that"
    return f"no effect, as it is {change.before}"


def no_match(pattern: str) -> LookupError:
    hint = "" if "@" in pattern else "; a name is <guard>@<route>"
    return LookupError(f"no breaker or gate matches {pattern!r}{hint}")


async def read_counts(client: Client, since: float) -> list[HourlyCounts]:
    async def read(workflow_id: str) -> HourlyCounts:
        try:
            async with asyncio.timeout(3 * _ANSWER_SECONDS):
                handle = client.get_workflow_handle(workflow_id)
                # A query fails if its worker leaves just then.
                retrying = AsyncRetrying(retry=retry_if_exception(may_pass), wait=wait_fixed(0.5))
                return HourlyCounts.model_validate(
                    await retrying(handle.query, names.COUNTS_QUERY, since)
                )
        except TimeoutError:
            raise TimeoutError(f"no worker answered for {workflow_id}; start one") from None

    query = f"WorkflowType = '{names.SCORECARD_WORKFLOW}' AND {RUNNING}"
    ids = {execution.id async for execution in client.list_workflows(among_own(client, query))}
    return await _bounded(map(read, sorted(ids)))


async def _bounded(work: Iterable[Awaitable[T]]) -> list[T]:
    done: dict[int, T] = {}
    waiting = enumerate(work)

    async def lane() -> None:
        for place, each in waiting:
            done[place] = await each

    await asyncio.gather(*(lane() for _ in range(_AT_ONCE)))
    return [done[place] for place in sorted(done)]
