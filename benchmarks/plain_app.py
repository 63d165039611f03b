"""The baseline of the overhead benchmark: Temporal alone."""

from datetime import timedelta

from temporalio import activity, workflow


@activity.defn
async def echo(text: str) -> str:
    return text


@workflow.defn
class Plain:
    @workflow.run
    async def run(self, calls: int) -> None:
        for _ in range(calls):
            await workflow.execute_activity(
                echo, "text", start_to_close_timeout=timedelta(seconds=60)
            )
