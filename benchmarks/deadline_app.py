"""The task that the deadline benchmark times."""

from temporalio import workflow

from recloser import BreakerPolicy, Budget, Guard, Model, Task

DEADLINE = 2

# In shadow mode every task waits for the model; an open breaker would make it easy.
silent = Guard(
    "bench.silent", routes=[Model("fake:silent")], fallback=str, breaker=BreakerPolicy(shadow=True)
)


@workflow.defn
class Hurried:
    @workflow.run
    async def run(self) -> str:
        async with Task(Budget(time=DEADLINE)):
            return (await silent.run("text")).value
