"""The user's side of the recorded histories. Changing its workflows would break their replay."""

import asyncio

from pydantic import BaseModel
from temporalio import activity, workflow

from recloser import BreakerPolicy, Budget, Cache, Guard, Model, Reply, Task, Unrecovered
from recloser.memory import memory_guards


class Triage(BaseModel):
    label: str


class LookUp(BaseModel):
    id: str


@activity.defn
async def search(query: str) -> list[str]:
    return [word for word in query.split() if word != "nothing"]


def model(name, **options):
    return Model(f"fake:{name}", price=(1, 2), max_tokens=50, **options)


triage = Guard(
    "triage",
    routes=[model("first"), model("second")],
    output=Triage,
    skip=lambda text: not text,
    fallback=lambda text: Triage(label="other"),
    cache=Cache(0, stale=600),
    breaker=BreakerPolicy(cooldown=1),
)
finder = Guard("finder", routes=[search], noop=lambda hits, query: not hits)
patient = Guard("patient", routes=[model("patient")], park=600, fallback=str)
gated = Guard(
    "gated",
    routes=[model("gated")],
    critical=["null_output_rate"],
    fallback=str,
    breaker=BreakerPolicy(failure_rate=1),
)
chat = Guard(
    "chat", routes=[model("chat", context=600)], tools=[LookUp], fallback=lambda _: Reply()
)
summary = Guard("summary", routes=[model("summary")])
memory = memory_guards(models=[model("memory")])

GUARDS = [triage, finder, patient, gated, chat, summary, *memory]


@workflow.defn
class Agent:
    @workflow.run
    async def run(self, carried: dict | None) -> float:
        options = {"requires": ["verify"], "summarize": summary, "alert_below": 0.5}
        async with Task(Budget(usd=0.0005, time=7200), resume=carried, **options) as task:
            if carried is None:
                await asyncio.gather(*(triage.run(f"text {number}") for number in range(8)))
                await workflow.wait_condition(lambda: task.budget.usd >= 1)
                workflow.continue_as_new(task.carry_over())
            task.used(*(await memory.recall.run("where is it that this user lives now")).value)
            messages = [{"role": "system", "content": "Help."}]
            for number in range(8):
                messages.append({"role": "user", "content": f"{number} words, " * 40})
                reply = (await chat.run(messages)).value
                messages += [reply.message, *(call.result("found") for call in reply.tool_calls)]
            async with Task(Budget(attempts=1)):
                try:
                    await finder.run("nothing")
                except Unrecovered:
                    task.tool("finder", ok=False)
            task.step("verify")
            task.quality(0.1)
            task.compacted()
            task.checkpoint()
            task.useful()
            return task.spent.usd
