"""A pydantic-ai agent, guarded as an activity: one run of the agent is one attempt.

pip install "pydantic-ai-slim[openai]"
recloser run examples/pydantic_ai_agent.py:advisor examples/tickets.txt
"""

import os
from decimal import Decimal

from openai import AsyncOpenAI
from pydantic import BaseModel
from pydantic_ai import Agent, RunUsage, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from temporalio import activity

from recloser import Activity, Failure, Guard, charge

MOST_USD = 0.02


class Advice(BaseModel):
    text: str
    needs_a_person: bool


agent = Agent(output_type=Advice, instructions="Advise the bank's customer in two sentences.")


@agent.tool_plain
def recent_payments() -> list[str]:
    """The customer's latest card payments."""
    return ["Cafe, 4.20", "Cafe, 4.20", "Bookshop, 18.00"]


@activity.defn
async def advise(message: str) -> Advice:
    if not os.environ.get("OPENAI_API_KEY"):  # the SDK's own error would be `unclassified`
        raise Failure("persistent", "missing_key", message="Set OPENAI_API_KEY on the worker")
    usage, limits = RunUsage(), UsageLimits(request_limit=4, cost_limit=Decimal(str(MOST_USD)))
    # The guard owns the retries. The SDK's own would hide failures from the breaker.
    async with AsyncOpenAI(max_retries=0) as client:
        model = OpenAIChatModel("gpt-5.4-mini", provider=OpenAIProvider(openai_client=client))
        try:
            return (await agent.run(message, model=model, usage=usage, usage_limits=limits)).output
        finally:  # a run that fails has been billed too
            charge(usd=float(usage.cost or 0), tokens=usage.total_tokens)


advisor = Guard(
    "support.advisor",
    routes=[Activity(advise, max_usd=MOST_USD)],
    noop=lambda advice, message: not advice.text.strip(),
    fallback=lambda message: Advice(text="A colleague will write to you.", needs_a_person=True),
)
