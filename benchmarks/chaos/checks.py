"""What must hold after a run. Each check gives its evidence, and its problems if it has any."""

import asyncio
import math
from collections import Counter, defaultdict
from typing import NamedTuple, get_args

from temporalio.client import Client

from benchmarks.chaos.app import COVERED, Bill, Kind
from benchmarks.chaos.faults import LOCKED, ORPHANED
from benchmarks.chaos.record import Record, Served
from benchmarks.chaos.waiting import answers, eventually, is_locked_out
from recloser import Breakers
from recloser.breakers.base.names import (
    BREAKER_WORKFLOW,
    LIMIT_WORKFLOW,
    PROVIDER_WORKFLOW,
    SCORECARD_WORKFLOW,
)

ROUNDING = 1e-9
_KEEPERS = (BREAKER_WORKFLOW, LIMIT_WORKFLOW, PROVIDER_WORKFLOW, SCORECARD_WORKFLOW)


class Finding(NamedTuple):
    claim: str
    evidence: str
    problems: list[str]


def faults_happened(record: Record, crashed: list[str]) -> Finding:
    problems = [f"{name} exited by itself" for name in crashed] + record.surprises
    evidence = (
        f"{len(record.kills)} workers killed, {len(record.downtimes)} server restarts, "
        f"{record.database_crashes} database crashes,\n"
        f"{record.terminated} control workflows terminated, "
        f"{record.desertions} spells with no worker for the breakers"
    )
    return Finding("Only the planned faults happened", evidence, problems)


def tasks_ended(record: Record) -> Finding:
    problems = [f"{id}: {end}" for id, end in record.endings.items() if isinstance(end, str)]
    problems += [f"{id} has no ending" for id in record.orders.keys() - record.endings.keys()]
    lines = []
    for kind in (*get_args(Kind), None):
        answered = Counter(bill.answered for bill in record.bills(kind).values())
        lines.append(
            f"{kind or 'in all'}: {answered[True]} answered, {answered[False]} Unrecovered"
        )
        if kind and kind not in record.recovered:
            problems.append(f"after the faults, no {kind} task was served in full")
    evidence = "\n".join(lines)
    return Finding("Every task ends with an answer or Unrecovered", evidence, problems)


def budgets_held(record: Record) -> Finding:
    billed = defaultdict(list)
    for request in _guarded(record):
        billed[request.task].append(request.usd)
    problems, at_limit, fullest = [], 0, 0.0
    for id, order in record.orders.items():
        budget = order.budget
        assert budget.attempts is not None and budget.usd is not None
        requests, usd = len(billed[id]), sum(billed[id])
        at_limit += requests == budget.attempts
        fullest = max(fullest, usd / budget.usd)
        limits = {"its budget": (budget.attempts, budget.usd)}
        spent = {"the provider": (requests, usd)}
        if isinstance(bill := record.endings.get(id), Bill):
            spent["its Results"] = limits["its Results"] = (bill.attempts, bill.usd)
        problems += [
            f"{id}: {count} requests and ${dollars:.5f} by {witness}, "
            f"against {most} and ${most_dollars:.5f} in {source}"
            for witness, (count, dollars) in spent.items()
            for source, (most, most_dollars) in limits.items()
            if count > most or dollars > most_dollars + ROUNDING
        ]
    evidence = (
        f"{sum(map(len, billed.values()))} requests; {at_limit} tasks used their last attempt, "
        f"and one was billed {fullest:.0%} of its dollars"
    )
    return Finding("No budget is overspent", evidence, problems)


def deadlines_held(record: Record) -> Finding:
    """A request may be slow on its way, but its attempt must have begun in time."""
    deadlines = {
        id: bill.began + (record.orders[id].budget.time or math.inf)
        for id, bill in record.bills().items()
    }
    requests = [each for each in _guarded(record) if each.task in deadlines]
    in_time = [each for each in record.attempts if each.at <= deadlines.get(each.task, 0)]
    late = Counter((each.task, each.model) for each in requests)
    late -= Counter((each.task, each.model) for each in in_time)
    problems = [f"{id} asked {model} in an attempt begun after its deadline" for id, model in late]
    overruns = [each.at - deadlines[each.task] for each in requests]
    evidence = (
        f"{sum(seconds > 0 for seconds in overruns)} requests arrived after their task's "
        f"deadline; the latest came at {max(overruns, default=0):+.1f} s"
    )
    return Finding("No task goes on past its time", evidence, problems)


async def lock_outs_held(record: Record, breakers: Breakers) -> Finding:
    problems = []
    for name in (LOCKED, ORPHANED):
        senders = Counter(r.worker for r in record.requests if r.model == name.partition("@")[2])
        problems += [f"{who} sent {count} requests to {name}" for who, count in senders.items()]
        if not await is_locked_out(breakers, name):
            problems.append(f"{name} is no longer locked out")
    ended = record.terminations.get(ORPHANED, math.inf)
    after = sum(bill.began > ended for bill in record.bills().values())
    evidence = f"{after} tasks began after the workflow of {ORPHANED} was terminated"
    return Finding("A lock-out survives even its workflow's termination", evidence, problems)


async def nothing_wedged(client: Client) -> Finding:
    kept: list[str] = []
    stray: list[str] = []

    async def only_keepers_are_listed() -> bool:
        running = [each async for each in client.list_workflows("ExecutionStatus = 'Running'")]
        kept[:] = [each.id for each in running if each.workflow_type in _KEEPERS]
        stray[:] = [each.id for each in running if each.workflow_type not in _KEEPERS]
        return bool(kept) and not stray

    await eventually(only_keepers_are_listed)  # the list lags behind the workflows
    alive = await asyncio.gather(*(answers(client, id) for id in kept))
    problems = [f"{id} is still running" for id in stray]
    problems += [f"{id} answers no query" for id, ok in zip(kept, alive, strict=True) if not ok]
    if not kept:
        problems.append("no breaker or scorecard is listed")
    evidence = f"{len(kept + stray)} running, of which {sum(alive)} control workflows answer"
    return Finding("No workflow is wedged", evidence, problems)


def _guarded(record: Record) -> list[Served]:
    """A covered activity has no price and gives no Result, so `covers_held` checks its requests."""
    return [each for each in record.requests if each.model != COVERED]
