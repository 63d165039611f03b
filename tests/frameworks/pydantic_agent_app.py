"""A tool-using Pydantic AI agent, which knows nothing of recloser."""

import pydantic_ai.models.openai  # noqa: F401  (or the first workflow task would import it)
from pydantic_ai import Agent, ModelAPIError
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, TemporalDurability
from temporalio import workflow
from temporalio.exceptions import ApplicationError

NAME = "pydantic-ai"
# The types of the errors for an empty account, and for empty replies.
ERRORS = "ModelAPIError", "ModelAPIError"


async def find_order(order: int) -> str:
    """Where an order is."""
    return f"Order {order} is out for delivery."


async def watch(context, events):
    async for _ in events:
        pass


def agent(name, **durability):
    capabilities = [TemporalDurability(**durability)]
    options = {"tools": [find_order], "capabilities": capabilities, "defer_model_check": True}
    return Agent("openai:gpt-5.4", name=name, **options)


whole, streamed = agent("whole"), agent("streamed", event_stream_handler=watch)


async def ask(model, is_streamed):
    try:
        run = await (streamed if is_streamed else whole).run("Where is order 1042?", model=model)
    except ModelAPIError as error:
        raise ApplicationError(str(error), type="ModelAPIError") from None
    return run.output


@workflow.defn(sandboxed=False)
class Support:
    __pydantic_ai_agents__ = (whole, streamed)

    @workflow.run
    async def run(self, model: str, is_streamed: bool) -> str:
        return await ask(model, is_streamed)


def named(model, api="responses"):
    return f"openai-{api}:{model}"


def plugin(api="responses"):
    return PydanticAIPlugin()
