"""The guarded twin of plain_app.

Temporal's sandbox imports a workflow's module again for each run, so this one holds no more than
that one does: a single workflow, and the guard that it calls.
"""

from contextlib import nullcontext

from temporalio import workflow

from recloser import Budget, Guard, Task

with workflow.unsafe.imports_passed_through():
    from benchmarks.plain_app import echo

guard = Guard("bench.echo", routes=[echo], fallback=str)


@workflow.defn
class Guarded:
    @workflow.run
    async def run(self, keys: list[str | None], in_task: bool) -> list[str]:
        """One call for each key. Returns the sources of the answers."""
        async with Task(Budget(usd=1, time=600)) if in_task else nullcontext():
            return [(await guard.run("text", key=key)).source for key in keys]
