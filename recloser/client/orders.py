"""Finds the breakers and gates that a pattern names, and gives them an order."""

import time
import uuid
from functools import partial
from typing import Any, NamedTuple

from temporalio.client import Client, WorkflowExecution

from recloser.breakers.base import names
from recloser.breakers.circuit.machine import Machine, obey
from recloser.breakers.circuit.reach import for_later_calls, spelled_key, without_covered_keys
from recloser.breakers.circuit.status import Action, Change, Identity, Order, State, Status
from recloser.breakers.task.records import Effect
from recloser.client.asking import ask_control, bounded, send_signal
from recloser.temporal.attributes import is_indexed
from recloser.temporal.keys import may_match_keys, read_keys, with_own_count
from recloser.temporal.memos import CONTROL_WORKFLOWS, read_status, status_in
from recloser.temporal.remote import signal_with_start
from recloser.temporal.restarts import restart
from recloser.temporal.services import among_own, workflow_for


class Matches(NamedTuple):
    workflows: dict[str, WorkflowExecution]
    # The matching keys that their routes count.
    keys: dict[str, Status]
    # Every running breaker, whether or not it matches.
    breakers: list[Status]


async def read_named(client: Client, pattern: str) -> Status | None:
    """A full name needs no listing, which is slow among thousands and lags behind new ones."""
    return await read_status(client, pattern) if Identity.named(pattern) else None


async def list_matching(client: Client, pattern: str) -> Matches:
    query = f"{CONTROL_WORKFLOWS} AND ExecutionStatus IN ('Running', 'Terminated')"
    found: dict[str, WorkflowExecution] = {}
    routes: dict[str, Status] = {}
    breakers: list[Status] = []
    async for run in client.list_workflows(among_own(client, query)):
        name, status = names.name_of(run.id), await status_in(run)
        known = status or Identity.named(name)
        is_breaker = run.close_time is None and run.workflow_type == names.BREAKER_WORKFLOW
        # Until a worker has served it, a breaker has no memo to say whether it has keys.
        may_have_keys = status.counted_keys if status else known and known.key is None
        if is_breaker and known:
            breakers.append(known if isinstance(known, Status) else Status.of(known))
            if may_have_keys and may_match_keys(name, pattern):
                routes[name] = breakers[-1]
        if not names.matches_breaker(name, known.guard if known else "", pattern):
            continue
        if is_breaker or (status and run.close_time is None):
            found[name] = run
        elif status and name not in found and await read_status(client, name):
            found[name] = run  # terminated, with a lock-out that no later run has ended
    counted = {
        name: key
        for keys in await bounded(read_keys(client, each) for each in routes.values())
        for name, key in keys.items()
        if names.matches_breaker(name, key.guard, pattern)
    }
    return Matches(dict(sorted(found.items())), counted, breakers)


async def give_order(
    client: Client, action: Action, pattern: str, fields: dict[str, Any]
) -> list[Effect]:
    order = fields | {"id": uuid.uuid4().hex}
    keys: dict[str, Status] = {}
    breakers: list[Status] = []
    # A guard with no gate is listed for its outage. An order would stop none of its calls.
    if named := await read_named(client, pattern):
        found = [] if named.gateless and action != "reset" else [pattern]
    elif counted := await with_own_count(client, pattern, None):
        found, keys = [], {pattern: counted}
    else:
        listed, keys, breakers = await list_matching(client, pattern)
        found = [name for name, run in listed.items() if not await _is_gateless(run)]
    if not (found or keys) and (encoded := names.as_keyed(pattern)) != pattern:
        return await give_order(client, action, encoded, fields)
    matched = {*found, *keys}
    # These may have no workflow, which only a lock-out needs.
    to_start: dict[str, Identity] = {}
    if action == "lock_out":
        later = for_later_calls(pattern, breakers)
        to_start = later if matched else later or _unused(pattern)
        to_start |= {name: Identity.model_validate(key.to_wire()) for name, key in keys.items()}
    if not (matched or to_start):
        raise no_match(pattern)
    indexed = bool(to_start) and await is_indexed(client)

    async def give(name: str) -> Effect:
        given = order | {"by_glob": name != pattern}
        is_new = not matched and await read_status(client, name) is None
        if name in to_start:
            await signal_with_start(client, to_start[name].but(indexed=indexed), action, given)
        elif not await _signal(client, name, action, given):
            return _without_workflow(name, action, is_counted=name in keys)
        effect = await _effect(client, name, order["id"])
        if name in to_start and _stands_for_its_keys(to_start[name], pattern):
            effect = _noting(effect, "this stops every key, later ones too, and calls with no key")
        return _doubted(effect, to_start[name]) if is_new else effect

    targets = without_covered_keys({*matched, *to_start}) if action == "lock_out" else matched
    effects = await bounded(map(give, sorted(targets)))
    return await _with_keys_notes(client, action, pattern, effects)


def _unused(pattern: str) -> dict[str, Identity]:
    unused = Identity.named(pattern)
    if unused is not None and unused.route == names.GATE_ROUTE:
        raise LookupError(f"guard {unused.guard!r} has no gate: it names no critical metric")
    return {} if unused is None else {pattern: unused}


def _stands_for_its_keys(breaker: Identity, pattern: str) -> bool:
    is_matched = breaker.name == pattern or names.matches_breaker(
        breaker.name, breaker.guard, pattern
    )
    return breaker.key is None and not is_matched


async def _with_keys_notes(
    client: Client, action: Action, pattern: str, effects: list[Effect]
) -> list[Effect]:
    """Say where a key's route leaves things otherwise than the key's own state suggests."""
    routes = {
        each.name: identity.but(key=None).name
        for each in effects
        if (identity := Identity.named(each.name)) and identity.key is not None
    }
    statuses = await bounded(read_status(client, name) for name in set(routes.values()))
    locked = {each.name for each in statuses if each and each.lock and each.lock.by_operator}

    def noted(effect: Effect) -> Effect:
        route = routes.get(effect.name)
        if action != "lock_out" and route in locked:
            return _noting(effect, f"it stays stopped while {route} is locked out")
        if action == "lock_out" and route and route not in locked and spelled_key(pattern) is None:
            return _noting(effect, "keys that first call later are not stopped")
        return effect

    return list(map(noted, effects))


def _noting(effect: Effect, note: str) -> Effect:
    return effect.but(message=f"{effect.message}; {note}")


def _doubted(effect: Effect, unused: Identity) -> Effect:
    unless = "" if unused.key else ", except perhaps with keys"
    return effect.but(message=f"{effect.message} (it had not been used{unless}: check the name)")


async def _signal(client: Client, name: str, action: Action, order: dict[str, Any]) -> bool:
    send = partial(send_signal, client, workflow_for(client, name), action, order)
    return await send() or (await restart(client, name) and await send())


async def _effect(client: Client, name: str, order: str) -> Effect:
    # A query is answered after the signals that came before it.
    answer = await ask_control(client, workflow_for(client, name), "status")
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
