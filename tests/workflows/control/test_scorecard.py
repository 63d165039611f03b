"""The scorecard's counts and its gates, end to end."""

import asyncio
from collections import Counter
from datetime import timedelta
from functools import partial

import pytest
from temporalio import activity, workflow

from recloser import BreakerPolicy, Budget, Guard, Model, Reply, Task
from recloser.breakers.base.names import TASKS
from recloser.testing import answer
from tests.fleet import Fleet, reasons, unique, until

ONCE, STURDY = Budget(attempts=1), BreakerPolicy(failures=1000, failure_rate=1)
MODEL = Model("fake:a", price=(0, 100), max_tokens=50)


@activity.defn
async def find(count: int, prefix: str) -> list[dict]:
    return [{"id": f"{prefix}-{n}"} for n in range(count)]


rewrite = Guard(
    "day.rewrite",
    routes=[MODEL],
    role="rewrite",
    skip=lambda text: text == "skip",
    fallback=lambda text: text,
    budget=ONCE,
    breaker=STURDY,
)
recall = Guard("day.recall", routes=[find], role="recall")
agent = Guard("day.agent", routes=[MODEL], output=Reply)


@workflow.defn(sandboxed=False)
class Shift:
    @workflow.run
    async def run(self, tickets: list[dict], state: dict | None) -> None:
        async with Task(resume=state) as task:
            ticket, *rest = tickets
            await rewrite.run(ticket["rewrite"])
            memories = (await recall.run(ticket["found"], ticket["id"])).value
            task.used(*memories[: ticket["stated"]])
            for _ in range(ticket["tools"]):
                await agent.run("tool")
            reply = await agent.run(f"cite {ticket['id']}-0")
            task.useful(ticket["useful"])
            task.quality(0.5, reply)
            if rest:
                workflow.continue_as_new(args=[rest, task.carry_over()])


def model(request):
    if request.text == "tool":
        return answer(tool_calls=[("look", {})], usage=(5, 10))
    text = "" if request.text == "empty" else request.text
    return answer(text, usage=None if request.text == "no usage" else (5, 10))


async def is_counted(fleet, guard):
    """The scorecard finds its guards by a listing, which lags."""
    query = f"WorkflowId = 'scorecard:{guard}' AND ExecutionStatus = 'Running'"
    return (await fleet.client.count_workflows(query)).count


async def test_every_metric_equals_an_independent_count(provider, own_server, monkeypatch):
    # A task that is handed to a worker just as it stops is lost until this time-out.
    for module in ("temporal.remote", "workflows.control.base"):
        monkeypatch.setattr(f"recloser.{module}.TASK_TIMEOUT", timedelta(seconds=10))
    provider.script("a", model)
    fields = ("rewrite", "found", "stated", "tools", "useful")
    rows = [
        *(("skip", 0, 2, 0, 1), ("empty", 3, 2, 1, 0)),
        *(("no usage", 1, 2, 2, 1), ("fine", 3, 0, 0, 1)),
        *(("empty", 1, 0, 1, 0), ("empty", 0, 0, 0, 1)),
    ]
    tickets = [{"id": f"t{n}", **dict(zip(fields, row, strict=True))} for n, row in enumerate(rows)]
    shifts = [tickets[at : at + 2] for at in (0, 2, 4)]
    async with Fleet(own_server) as fleet:

        async def start(**options):
            options |= {"workflows": [Shift], "graceful_shutdown_timeout": timedelta(seconds=10)}
            options["sticky_queue_schedule_to_start_timeout"] = timedelta(seconds=1)
            return await fleet.worker(rewrite, recall, agent, **options)

        # One worker keeps no workflows in memory, so it replays them at every step.
        workers = [await start(), await start(max_cached_workflows=0)]
        # No call is under way at a stop, which could cost it an attempt.
        await asyncio.gather(*(fleet.run(Shift.run, shift, None) for shift in shifts[:2]))
        await fleet.stop(workers[0])
        workers[0] = await start()
        keeper = fleet.client.get_workflow_handle("scorecard:day.agent")
        last = await fleet.start(Shift.run, shifts[2], None)
        await until(lambda: is_counted(fleet, "day.agent"))
        first_run = (await keeper.describe()).run_id
        await keeper.cancel()  # which makes it continue as new
        await last.result()
        for worker in workers:
            await fleet.stop(worker)
        await start()
        for name in ("day.rewrite", "day.recall", "day.agent", TASKS):
            await until(partial(is_counted, fleet, name))

        async def with_every_recall():
            card, found = await fleet.breakers.scorecard(), sum(each["found"] for each in tickets)
            return card.metrics["memory_yield_rate"].samples >= found and card

        card = await until(with_every_recall)
        assert (await keeper.describe()).run_id != first_run

    kinds = Counter(ticket["rewrite"] for ticket in tickets)
    total = Counter()
    for ticket in tickets:
        total.update({name: ticket[name] for name in ("found", "tools", "useful")})
        total.update(hits=ticket["found"] > 0, used=min(ticket["found"], max(1, ticket["stated"])))
    requests = len(provider.requests())
    assert requests == 12 - kinds["skip"] + total["tools"]
    usd = (requests - kinds["no usage"]) * 0.001 + kinds["no usage"] * 0.005
    expected = {
        "rewrite_fallback_rate": (kinds["empty"], 6 - kinds["skip"]),
        "null_output_rate": (kinds["empty"], requests),
        "memory_yield_rate": (total["used"], total["found"]),
        "usage_coverage_rate": (requests - kinds["no usage"], requests),
        "tool_churn_ratio": (total["tools"], 6),
        "cost_per_useful_outcome": (usd, total["useful"]),
        "recall_hit_rate": (total["hits"], 6),
    }
    for name, (part, whole) in expected.items():
        assert (card.metrics[name].value, card.metrics[name].samples) == (
            pytest.approx(part / whole),
            whole,
        ), name
    volumes = {name: guard.metrics["volume"].value for name, guard in card.guards.items()}
    assert volumes == {"day.rewrite": 6, "day.recall": 6, "day.agent": 6 + total["tools"]}
    degraded = sum(any(ticket["rewrite"] == "empty" for ticket in shift) for shift in shifts)
    history = card.degradation
    assert (history.tasks, history.degraded_tasks, len(history.latest)) == (3, degraded, degraded)
    assert history.normal_quality == 0.5


async def test_steady_no_ops_open_the_gate_until_the_route_heals(
    fleet, provider, monkeypatch, fresh_views
):
    monkeypatch.setattr("recloser.breakers.scorecard.gate._ONE_IN", 2)
    monkeypatch.setattr("recloser.breakers.scorecard.metrics.FEWEST_SAMPLES", 6)
    provider.script("a", "", "", "ok", "", "", "ok")
    guard = Guard(
        unique(),
        routes=[MODEL],
        budget=ONCE,
        fallback=lambda text: "fallback",
        # Four no-ops in six calls are surely red, and none in seven surely not.
        critical={"null_output_rate": (0.1, 0.3)},
    )
    gate, alerts = f"{guard.name}@gate", []
    await fleet.worker(guard, alerts=alerts.append)
    await fleet.calls(guard, 6)
    await fleet.status(gate, state="open")

    await until(lambda: gated(fleet, guard))
    results = await fleet.calls(guard, 4, at_once=4)
    assert [(r.value, reasons(r)) for r in results].count(("fallback", ["gate_open"])) == 2
    await fleet.status(gate, state="open", generation=1)
    await fleet.status(f"{guard.name}@fake:a", state="closed", generation=0)

    async def is_a_problem():
        return f"{gate} is open" in (await fleet.breakers.scorecard()).problems

    await until(lambda: is_counted(fleet, guard.name))
    await until(is_a_problem)

    monkeypatch.setattr("recloser.breakers.scorecard.gate._ONE_IN", 1)
    await fleet.calls(guard, 6, at_once=6)
    await fleet.status(gate, state="closed", generation=2)
    await until(lambda: len(alerts) == 2)
    assert [alert.kind for alert in alerts] == ["opened", "closed"]

    await fleet.breakers.lock_out(gate)
    await until(lambda: gated(fleet, guard))


async def gated(fleet, guard):
    return reasons(await fleet.call(guard, "text")) == ["gate_open"]
