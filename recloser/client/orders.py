"""Finds the breakers and gates that a pattern names, and gives them an order."""

import time
import uuid
from functools import partial
from typing import Any

from temporalio.client import Client, WorkflowExecution

from recloser.breakers.base import names
from recloser.breakers.circuit.machine import Machine, obey
from recloser.breakers.circuit.status import Action, Change, Identity, Order, State, Status
from recloser.breakers.task.records import Effect
from recloser.client.asking import ask, bounded, send_signal
from recloser.temporal.attributes import is_indexed
from recloser.temporal.keys import may_match_keys, read_keys, with_own_count
from recloser.temporal.memos import CONTROL_WORKFLOWS, read_status, status_in
from recloser.temporal.remote import signal_with_start
from recloser.temporal.restarts import restart
from recloser.temporal.services import among_own, workflow_for


async def read_named(client: Client, pattern: str) -> Status | None:
    """A full name needs no listing, which is slow among thousands and lags behind new ones."""
    return await read_status(client, pattern) if Identity.named(pattern) else None


async def list_matching(
    client: Client, pattern: str
) -> tuple[dict[str, WorkflowExecution], dict[str, Status]]:
    """The matching workflows, and the matching keys that their routes count."""
    query = f"{CONTROL_WORKFLOWS} AND ExecutionStatus IN ('Running', 'Terminated')"
    found: dict[str, WorkflowExecution] = {}
    routes: dict[str, Status] = {}
    async for run in client.list_workflows(among_own(client, query)):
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
        elif status and name not in found and await read_status(client, name):
            found[name] = run  # terminated, with a lock-out that no later run has ended
    return dict(sorted(found.items())), {
        name: key
        for keys in await bounded(read_keys(client, each) for each in routes.values())
        for name, key in keys.items()
        if names.matches_breaker(name, key.guard, pattern)
    }


async def give_order(
    client: Client, action: Action, pattern: str, fields: dict[str, Any]
) -> list[Effect]:
    order = fields | {"id": uuid.uuid4().hex}
    keys: dict[str, Status] = {}
    # A guard with no gate is listed for its outage. An order would stop none of its calls.
    if named := await read_named(client, pattern):
        found = [] if named.gateless and action != "reset" else [pattern]
    elif counted := await with_own_count(client, pattern, None):
        found, keys = [], {pattern: counted}
    else:
        listed, keys = await list_matching(client, pattern)
        found = [name for name, run in listed.items() if not await _is_gateless(run)]
    may_start = action == "lock_out" and (bool(keys) or not found)
    indexed = may_start and await is_indexed(client)

    async def give(name: str) -> Effect:
        given = order | {"by_glob": name != pattern}
        if name in keys and action == "lock_out":
            identity = Identity.model_validate(keys[name].to_wire()).but(indexed=indexed)
            await signal_with_start(client, identity, action, given)
        elif not await _signal(client, name, action, given):
            return _without_workflow(name, action, is_counted=name in keys)
        return await _effect(client, name, order["id"])

    if found or keys:
        return await bounded(map(give, sorted({*found, *keys})))
    if (encoded := names.as_keyed(pattern)) != pattern:
        return await give_order(client, action, encoded, fields)
    unused = Identity.named(pattern) if action == "lock_out" else None
    if unused is None:
        raise no_match(pattern)
    if unused.route == names.GATE_ROUTE:
        raise LookupError(f"guard {unused.guard!r} has no gate: it names no critical metric")
    await signal_with_start(client, unused.but(indexed=indexed), action, order)
    effect = await _effect(client, unused.name, order["id"])
    unless = "" if unused.key else ", except perhaps with keys"
    doubt = f"it had not been used{unless}: check the name"
    return [effect.but(message=f"{effect.message} ({doubt})")]


async def _signal(client: Client, name: str, action: Action, order: dict[str, Any]) -> bool:
    send = partial(send_signal, client, workflow_for(client, name), action, order)
    return await send() or (await restart(client, name) and await send())


async def _effect(client: Client, name: str, order: str) -> Effect:
    # A query is answered after the signals that came before it.
    answer = await ask(client, workflow_for(client, name), "status")
    changes = () if answer is None else Status.model_validate(answer).changes
    change = next((each for each in changes if each.order == order), None)
    return Effect.unconfirmed(name) if change is None else _effect_of(name, change)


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
