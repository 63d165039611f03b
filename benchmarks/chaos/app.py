"""What the tasks call, and what each is told and tells. `ticket.py` has their workflow."""

import os
from functools import cache
from typing import Literal, TypeAlias

import httpx2
from pydantic import BaseModel
from temporalio import activity

from recloser import BreakerPolicy, Budget, Cover, Guard, Limit, Model
from recloser.memory import memory_guards

Kind: TypeAlias = Literal["sorting", "drafting", "covered", "paced", "streamed", "remembering"]

PRICE = (1.0, 5.0)
MAX_TOKENS = 200
TIMEOUT = 3.0
# Two limits, and the one route that each holds.
CAP, CAPPED = "sorting", "sorter"
PACE, PACED = "notifying", "notifier"
PACE_REQUESTS, PACE_SECONDS = 4, 3.0
# The covered activity's model, and the attempts of one call and of all in a workflow.
COVERED, CALL_ATTEMPTS, WORKFLOW_ATTEMPTS = "searcher", 2, 3
FALLBACK, TOPIC = "No answer.", "story"
# The lines that workers print.
CALL_ENDED, PULSE, PACE_LOST, PACE_FOUND = "call ended", "pulse at", "pace lost", "pace found"
PULSE_SECONDS = 0.25
# For a batch of counts on its way.
SLACK = 1.0

_POLICY = BreakerPolicy(cooldown=1, max_cooldown=2)


def _guard(name: str, *models: str, falls_back: bool = True, time: float = 30) -> Guard[str]:
    routes = [
        Model(f"chaos:{each}", name=each, price=PRICE, max_tokens=MAX_TOKENS, timeout=TIMEOUT)
        for each in models
    ]
    fallback = (lambda text: FALLBACK) if falls_back else None
    budget = Budget(attempts=3, time=time)
    return Guard(name, routes=routes, fallback=fallback, breaker=_POLICY, budget=budget)


# Each model serves one guard, so that the provider's count for it is one breaker's count.
MODELS = {
    "sort": ("locked", "orphaned", CAPPED),
    "draft": ("drafter", "understudy"),
    "notify": (PACED,),
    "tell": ("teller",),
}
sort = _guard("sort", *MODELS["sort"])
draft = _guard("draft", *MODELS["draft"], falls_back=False)
# It waits only so long for a turn, or the pace would set the speed of the whole run.
notify = _guard("notify", *MODELS["notify"], time=6)
tell = _guard("tell", *MODELS["tell"])
memory = memory_guards()

pace = Limit(PACE, requests=PACE_REQUESTS, per=PACE_SECONDS, routes=PACED)
cover = Cover.activities(
    "search",
    budget=Budget(attempts=CALL_ATTEMPTS, time=15),
    noop=lambda text, call: not text,
    breaker=_POLICY,
)


@cache
def _provider() -> httpx2.AsyncClient:
    headers = {"authorization": f"Bearer {os.environ['CHAOS_API_KEY']}"}
    url = os.environ["CHAOS_BASE_URL"]
    return httpx2.AsyncClient(base_url=url, headers=headers, timeout=TIMEOUT, trust_env=False)


@activity.defn
async def search(call: str) -> str:
    """An activity that knows nothing of recloser."""
    body = {"model": COVERED, "messages": [{"role": "user", "content": call}]}
    reply = await _provider().post("/chat/completions", json=body)
    return reply.raise_for_status().json()["choices"][0]["message"]["content"] or ""


class Order(BaseModel):
    kind: Kind
    budget: Budget
    # How many calls run in parallel, in the kinds that have several.
    calls: int = 2
    tenant: str = ""

    def fact(self, task: str) -> str:
        return f"My parcel from {self.tenant} is {task.replace('-', '')}."


class Bill(BaseModel):
    """What a task says of itself. The sums are over its Results, and its Unrecovered's receipts."""

    began: float
    # No call raised, and no call but `sort` needed a later route or its fallback.
    answered: bool = True
    served_in_full: bool = True
    # The limits that had no room for one of its calls.
    refused_by: set[str] = set()
    attempts: int = 0
    usd: float = 0.0
    # By the call's text, which is the task's id and a number.
    answers: dict[str, str] = {}
    is_stored: bool = False
    # None unless the store answered.
    recalled: list[str] | None = None
