"""A tool-using agent that changes provider in mid-conversation.

    python examples/tool_agent.py

Both providers are simulated. OpenAI asks for a tool and then runs out of credit; Anthropic takes
the same conversation from there, and no tool runs twice.
"""

import asyncio
import os
from datetime import timedelta

from pydantic import BaseModel
from temporalio import activity, workflow
from temporalio.worker import Worker

from recloser import Budget, Guard, Model, RecloserPlugin, Reply, Task
from recloser.testing import LocalServer, Provider, answer, error


class FindOrder(BaseModel):
    """Find an order by its number."""

    number: int


class TrackParcel(BaseModel):
    """Say where a parcel is."""

    parcel: str


@activity.defn(name="FindOrder")
async def find_order(request: FindOrder) -> str:
    return f"Order {request.number} left the warehouse as parcel P-{request.number}."


@activity.defn(name="TrackParcel")
async def track_parcel(request: TrackParcel) -> str:
    return f"Parcel {request.parcel} is out for delivery."


agent = Guard(
    "orders.agent",
    routes=[Model("openai:gpt-5.4-mini"), Model("anthropic:claude-haiku-4-5")],
    instructions="Answer questions about orders. Use the tools; never guess.",
    tools=[FindOrder, TrackParcel],
    fallback=lambda conversation: Reply(text="I cannot check now. Please try again later."),
)


@workflow.defn
class OrderAgent:
    @workflow.run
    async def run(self, question: str) -> list[str]:
        """What happened, a line for each step. The last is the answer."""
        conversation, steps = [{"role": "user", "content": question}], []
        # Once the budget is spent the fallback answers, and it calls no tool.
        async with Task(Budget(attempts=10, time=120, usd=0.25)) as task:
            while True:
                turn = await agent.run(conversation)
                steps += [f"{each.route} failed: {each.reason}" for each in turn.receipts]
                speaker = turn.route or turn.source
                if not turn.value.tool_calls:
                    return [*steps, f"{speaker} answers: {turn.value.text}"]
                conversation.append(turn.value.message)
                for call in turn.value.tool_calls:
                    # The guard has checked the tool's name and its arguments.
                    found = await workflow.execute_activity(
                        call.name, call.arguments, schedule_to_close_timeout=timedelta(seconds=30)
                    )
                    task.tool(call.name)
                    conversation.append(call.result(found))
                    steps.append(f"{speaker} calls {call.name}: {found}")


async def main(provider: Provider) -> None:
    os.environ.update(provider.env("openai") | provider.env("anthropic"))
    provider.script(
        "gpt-5.4-mini",
        answer(tool_calls=[("FindOrder", {"number": 1042})]),
        error(429, "You exceeded your current quota.", code="insufficient_quota"),
    )
    provider.script(
        "claude-haiku-4-5",
        answer(tool_calls=[("TrackParcel", {"parcel": "P-1042"})]),
        "Your order is out for delivery.",
    )
    async with LocalServer() as server:
        client = await server.connect(plugins=[RecloserPlugin(guards=[agent])])
        tools = [find_order, track_parcel]
        async with Worker(client, task_queue="orders", workflows=[OrderAgent], activities=tools):
            steps = await client.execute_workflow(
                OrderAgent.run, "Where is order 1042?", id="order-1042", task_queue="orders"
            )
    print(*steps, sep="\n")


if __name__ == "__main__":
    with Provider() as provider:
        asyncio.run(main(provider))
