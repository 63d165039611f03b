"""The operator's commands."""

import asyncio
import getpass
import json
import sys
import time
from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.live import Live

from recloser.breakers.base.budget import Budget
from recloser.breakers.call.receipts import verify
from recloser.breakers.circuit.outages import moment
from recloser.breakers.circuit.status import Action, State, Status
from recloser.breakers.task.records import Effect, Recovery, RunStatus
from recloser.breakers.views.pages import breaker_page, call_fact, dollars, run_page
from recloser.cli.errors import CommandError
from recloser.cli.output import console, paged, print_facts, print_json, say, table
from recloser.cli.running import breakers, duration
from recloser.client import Breakers
from recloser.client.orders import no_match

_WATCH_INTERVAL = 1.0


async def status(pattern: str, as_json: bool, watch: bool, page: int, size: int | None) -> int:
    async with breakers() as fleet:

        async def read() -> tuple[Sequence[Status], str]:
            found = await fleet.status(pattern)
            if not found and pattern != "*" and not watch:
                raise no_match(pattern)
            found.sort(key=lambda each: each.condition == State.CLOSED)
            return paged(found, page, size, as_json)

        rows, note = await read()
        if as_json:
            print_json(rows, indent=None if watch else 2)
            while watch:
                await asyncio.sleep(_WATCH_INTERVAL)
                print_json((await read())[0], indent=None)
            return 0
        if not watch:
            console().print(_overview(rows, note))
            return 0
        with Live(_overview(rows, note), console=console(), auto_refresh=False) as live:
            while True:
                live.refresh()
                await asyncio.sleep(_WATCH_INTERVAL)
                live.update(_overview(*await read()))


def _overview(statuses: Sequence[Status], note: str) -> RenderableType:
    if not statuses:
        return note or "No breakers yet: each appears with its route's first call."
    columns = ("Name", "State", "For", "Cause", "Good", "Failed", "Spared", "Wasted", "Next probe")
    now = time.time()
    locked = {
        (s.guard, s.route) for s in statuses if s.key is None and s.lock and s.lock.by_operator
    }
    rows = (
        (
            each.name,
            "locked_out, by its route"
            if each.key is not None and (each.guard, each.route) in locked
            else each.condition,
            _span(now - began) if (began := _began(each)) else "",
            each.reason or "",
            each.falling_back.calls - each.falling_back.unanswered
            if each.falling_back
            else each.totals.ok,
            each.falling_back.unanswered
            if each.falling_back
            else each.totals.noops + each.totals.errors,
            each.totals.refused,
            dollars(each.totals.wasted_usd),
            _next_probe(each, now),
        )
        for each in statuses
    )
    return Group(table(columns, rows), *filter(None, [note]))


def _began(status: Status) -> float:
    if status.falling_back and status.state is State.CLOSED:
        return status.falling_back.since
    return status.outage_began or status.since


def _next_probe(status: Status, now: float) -> str:
    if status.state is not State.OPEN or status.next_probe is None:
        return ""
    return "due" if status.next_probe <= now else f"in {_span(status.next_probe - now)}"


def _span(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f}{unit}"
    return f"{max(0, seconds):.0f}s"


async def show(name: str, as_json: bool) -> int:
    async with breakers(needs_worker=True) as fleet:
        found = await fleet.show(name)
    if as_json:
        print_json(found)
    else:
        print_facts(breaker_page(found))
    return 0


async def order(
    action: Action,
    pattern: str,
    reason: str,
    operator: str | None,
    as_json: bool,
    lasting: str | None = None,
) -> int:
    seconds, who = None if lasting is None else duration(lasting, "--duration"), who_is(operator)
    async with breakers(needs_worker=True) as fleet:
        if action == "lock_out":
            effects = await fleet.lock_out(pattern, duration=seconds, reason=reason, operator=who)
        else:
            send = fleet.reset if action == "reset" else fleet.probe
            effects = await send(pattern, reason=reason, operator=who)
            await _point_to_keys(fleet, pattern, effects)
    print_effects(effects, as_json)
    # A pattern that also matches closed or locked-out breakers is no mistake.
    return 0 if all(each.took_effect is not None for each in effects) else 1


async def _point_to_keys(fleet: Breakers, pattern: str, effects: Sequence[Effect]) -> None:
    signalled = {effect.name for effect in effects}
    keys = [] if pattern.endswith("*") else await fleet.status(f"{pattern}~*")
    if left := [each for each in keys if each.state != "closed" and each.name not in signalled]:
        say(f"Keys that are not closed: {len(left)}; {pattern + '~*'!r} names them", sys.stderr)


async def parked(pattern: str, as_json: bool, page: int, size: int | None) -> int:
    async with breakers() as fleet:
        calls = await fleet.parked(pattern)
    if not calls and pattern != "*":
        raise CommandError(f"no parked call matches {pattern!r}")
    rows, note = paged(calls, page, size, as_json)
    if as_json:
        print_json(rows)
    elif not calls:
        say("No call is parked.")
    else:
        cells = ((c.workflow_id, c.guard, c.reason, moment(c.since), moment(c.until)) for c in rows)
        grid = table(("Workflow", "Guard", "Why", "Since", "Until"), cells)
        console().print(grid, *filter(None, [note]))
    return 0


async def recover(
    pattern: str,
    action: Recovery,
    answer: str | None,
    reason: str,
    operator: str | None,
    as_json: bool,
) -> int:
    if (action == "answer") != (answer is not None):
        raise CommandError("--answer goes with the action answer, and that action needs it")
    try:
        value = json.loads(answer or "")
    except ValueError:
        value = answer
    async with breakers() as fleet:
        effects = await fleet.recover(
            pattern, action, answer=value, reason=reason, operator=who_is(operator)
        )
    print_effects(effects, as_json)
    return 0 if all(each.took_effect for each in effects) else 1


async def raise_budget(
    workflow_id: str,
    attempts: int | None,
    lasting: str | None,
    usd: float | None,
    tokens: int | None,
    as_json: bool,
) -> int:
    budget = Budget(attempts, None if lasting is None else duration(lasting, "--time"), usd, tokens)
    if budget == Budget():
        raise CommandError("give a new limit: --attempts, --time, --usd or --tokens")
    async with breakers() as fleet:
        effect = await fleet.raise_budget(workflow_id, budget)
    print_effects([effect], as_json)
    return 0 if effect.took_effect else 1


async def go_on(workflow_id: str, as_json: bool) -> int:
    async with breakers() as fleet:
        effect = await fleet.go_on(workflow_id)
    print_effects([effect], as_json)
    return 0 if effect.took_effect else 1


async def explain(workflow_id: str, as_json: bool) -> int:
    async with breakers() as fleet:
        found = await fleet.explain(workflow_id)
    if as_json:
        print_json(found)
        return 0 if found.verified else 1
    say(f"{found.workflow_id}: {found.state}")
    print_facts(run_page(RunStatus(tasks=found.tasks, parked=found.parked)))
    for call in found.calls:
        print_facts([call_fact(call, most=len(call.receipts))])
        chain = "verified" if verify(call.receipts) else "BROKEN: a receipt was changed"
        say(f"  Chain of {len(call.receipts)} receipts {chain} ({call.receipts[-1].digest[:12]})")
    if not (found.calls or found.parked):
        say("No call has failed or degraded, so there are no receipts.")
    return 0 if found.verified else 1


def print_effects(effects: Sequence[Effect], as_json: bool) -> None:
    if as_json:
        print_json(effects)
        return
    for effect in effects:
        say(f"{effect.name}: {effect.message}")


def who_is(operator: str | None) -> str:
    try:
        return getpass.getuser() if operator is None else operator
    except (KeyError, OSError):  # a container's user may have no name
        return ""
