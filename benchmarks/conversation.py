"""A long conversation on a real model with a 2,048-token context, as LOCAL_BASE_URL serves it."""

import argparse
import asyncio
import json
import logging
import os
from collections import Counter
from typing import Any

import httpx2
from openai import AsyncOpenAI
from temporalio import workflow
from temporalio.worker import Worker

from recloser import Budget, Guard, Model, RecloserPlugin, Reply, Task
from recloser.testing import LocalServer

CONTEXT = 2048
TOPICS = ("a lost card", "a late transfer", "a fee of €4.20", "order #A-88213", "the exchange rate")


def _guard(name: str, instructions: str, output: Any) -> Guard[Any]:
    # Short answers, since a CPU writes only a few tokens a second.
    model = Model(
        "local:smollm2", context=CONTEXT, max_tokens=2 if output is Reply else 32, timeout=300
    )
    return Guard(
        name,
        routes=[model],
        instructions=instructions,
        output=output,
        allow_cut_off=True,
        budget=Budget(attempts=1, time=400),
        fallback=lambda _: Reply(text="One moment.") if output is Reply else "",
    )


chat = _guard("chat", "You are a bank's support agent. Answer in one short sentence.", Reply)
summarize = _guard("summarize", "Summarise this conversation in one sentence.", str)


def _turn(number: int) -> list[dict[str, Any]]:
    """So small a model calls no tools, so every third turn has a scripted call and its result."""
    topic = TOPICS[number % len(TOPICS)]
    messages: list[dict[str, Any]] = [{"role": "user", "content": f"{number}: what of {topic}?"}]
    if number % 3 == 0:
        call = {"id": f"call_{number}", "name": "look_up", "arguments": {"about": topic}}
        reply = Reply.model_validate({"tool_calls": [call]})
        found = json.dumps({"about": topic, "status": "pending", "reference": 7919 * number})
        messages += [reply.message, reply.tool_calls[0].result(found)]
    return messages


@workflow.defn(sandboxed=False)
class Conversation:
    @workflow.run
    async def run(self, turns: int, summarizes: bool) -> dict[str, int]:
        messages: list[dict[str, Any]] = []
        seen: Counter[str] = Counter()
        async with Task(summarize=summarize if summarizes else None):
            for number in range(turns):
                messages += _turn(number)
                result = await chat.run(messages)
                messages.append(result.value.message)
                seen.update([f"from the {result.source}", *(r.reason for r in result.receipts)])
        return seen


def _is_parted(messages: list[dict[str, Any]]) -> bool:
    calls = [call["id"] for each in messages for call in each.get("tool_calls") or ()]
    return calls != [each["tool_call_id"] for each in messages if each["role"] == "tool"]


async def main(turns: int, summarizes: bool) -> None:
    requests: list[list[dict[str, Any]]] = []
    statuses: Counter[int] = Counter()

    async def watch(response: httpx2.Response) -> None:
        requests.append(json.loads(response.request.content)["messages"])
        statuses[response.status_code] += 1

    sdk = AsyncOpenAI(
        base_url=os.environ["LOCAL_BASE_URL"],
        api_key="none",
        http_client=httpx2.AsyncClient(event_hooks={"response": [watch]}),
    )
    plugin = RecloserPlugin([chat, summarize], providers={"local": sdk})
    async with LocalServer() as server:
        client = await server.connect(plugins=[plugin])
        async with Worker(client, task_queue="chat", workflows=[Conversation]):
            seen = await client.execute_workflow(
                Conversation.run, args=[turns, summarizes], id="1", task_queue="chat"
            )
    print(f"{turns} turns: {seen}")
    print(f"{len(requests)} requests; HTTP statuses: {dict(statuses)}")
    print(f"{sum(map(_is_parted, requests))} parted a tool call from its result")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--summarize", action="store_true", help="instead of cutting older turns")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    asyncio.run(main(options.turns, options.summarize))
