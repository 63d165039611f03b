"""A bank's support agent: recall, triage, tools and a reply, under one Task.

Every step has a fallback, so the customer always gets a reply. run_support_agent.py runs it.
"""

import os
from typing import Any, Literal

from pydantic import BaseModel
from temporalio import activity, workflow

from recloser import Budget, Guard, Model, Reply, Task
from recloser.memory import Memory, memory_guards

MODEL = os.environ.get("MODEL") or "openai:gpt-5.4-mini"
# A hosted model's price and context are looked up; a local one's must be given.
SMALL = {"price": (0, 0), "context": 2048, "max_tokens": 200}
model = Model(MODEL, **SMALL) if MODEL.startswith("local:") else Model(MODEL)
HANDOVER = Reply(text="Thank you for your message. A colleague will get back to you today.")


class Triage(BaseModel):
    intent: str


class LookUp(BaseModel):
    """Read a part of this customer's account."""

    part: Literal["cards", "payments", "transfers"]


@activity.defn
async def read_account(request: LookUp) -> str:
    """Stands in for the bank's own systems."""
    return {
        "cards": "One active card. A new one was posted on Monday, and takes five days.",
        "payments": "Cafe, 4.20, settled. Bookshop, 18.00, pending.",
        "transfers": "250.00 to savings, pending until tomorrow.",
    }[request.part]


def intent_of(ticket: Memory) -> str:
    return ticket.text.partition(":")[0]  # a past ticket is stored as "intent: message"


recall = memory_guards("bank").recall
triage = Guard(
    "bank.triage",
    routes=[model],
    instructions="Give the message's intent. Choose among the intents of the similar tickets.",
    output=Triage,
    skip=lambda case: not case["similar"] and "nothing_similar",
    noop=lambda answer, case: answer.intent not in case["similar"] and "unknown_intent",
    fallback=lambda case: Triage(intent=next(iter(case["similar"]), "other")),
)
look_up = Guard("bank.look_up", routes=[read_account], fallback=lambda _: "Not available now.")
reply = Guard(
    "bank.reply",
    routes=[model],
    instructions="You are a bank's support agent. Look up what you need; answer in two sentences.",
    tools=[LookUp],
    fallback=lambda conversation: HANDOVER,
)


@workflow.defn
class SupportAgent:
    @workflow.run
    async def run(self, message: str) -> dict[str, Any]:
        async with Task(Budget(attempts=12, time=120, usd=0.10)) as task:
            tickets = (await recall.run(message)).value
            similar = {intent_of(ticket): ticket.text for ticket in tickets}
            triaged = await triage.run({"message": message, "similar": similar})
            intent = triaged.value.intent
            task.used(*(ticket for ticket in tickets if intent_of(ticket) == intent))

            conversation = [{"role": "user", "content": f"{message}\n\n(Intent: {intent})"}]
            # A model that loops on its tools spends the budget, and the fallback ends the loop.
            while (turn := await reply.run(conversation)).value.tool_calls:
                conversation.append(turn.value.message)
                for call in turn.value.tool_calls:
                    found = await look_up.run(LookUp(**call.arguments))
                    task.tool(call.name, ok=not found.degraded)
                    conversation.append(call.result(found.value))

            task.useful(0 if turn.degraded else 1)
            return {
                "intent": intent,
                "reply": turn.value.text,
                "degraded": triaged.degraded or turn.degraded,
                "reasons": [each.reason for each in (*triaged.receipts, *turn.receipts)],
                "spent": task.spent,
            }
