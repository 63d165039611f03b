"""A tool-using agent of the OpenAI Agents SDK, which knows nothing of recloser."""

from agents import Agent, OpenAIProvider, Runner, function_tool
from temporalio import workflow
from temporalio.contrib.workflow_streams import WorkflowStream
from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin

NAME = "openai-agents"
# The types of the errors for an empty account, and for empty replies.
ERRORS = "APIStatusError", "Unrecovered"


@function_tool
async def find_order(order: int) -> str:
    """Where an order is."""
    return f"Order {order} is out for delivery."


async def ask(model, is_streamed):
    agent = Agent(name="support", model=model, tools=[find_order])
    if not is_streamed:
        return (await Runner.run(agent, "Where is order 1042?")).final_output
    result = Runner.run_streamed(agent, "Where is order 1042?")
    async for _ in result.stream_events():
        pass
    return result.final_output


@workflow.defn(sandboxed=False)
class Support:
    @workflow.init
    def __init__(self, model: str, is_streamed: bool):
        self.stream = WorkflowStream()

    @workflow.run
    async def run(self, model: str, is_streamed: bool) -> str:
        return await ask(model, is_streamed)


def named(model, api="responses"):
    return model


def plugin(api="responses"):
    """With the SDK's own retries on, as a user's provider has them."""
    provider = OpenAIProvider(use_responses=api == "responses")
    return OpenAIAgentsPlugin(ModelActivityParameters(streaming_topic="events"), provider)
