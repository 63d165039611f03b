"""`recloser demo`: the product's story, with real breakers and a simulated provider."""

import asyncio
import itertools
import logging
import sys
from collections.abc import Callable
from typing import Any, Literal

from openai import AsyncOpenAI
from pydantic import BaseModel
from temporalio.client import Client
from temporalio.worker import Worker

from recloser.breakers.base.budget import Budget
from recloser.breakers.call.receipts import Result
from recloser.breakers.circuit.alerts.incidents import Alert
from recloser.breakers.circuit.tripping import BreakerPolicy
from recloser.breakers.spec.routes import Model
from recloser.cli.output import console, print_json, say, table
from recloser.client import Breakers
from recloser.plugin import RecloserPlugin
from recloser.testing import LocalServer, Provider, Request, answer, error
from recloser.worker import stop_requested
from recloser.workflows.guard.guard import Guard

_QUEUE = "demo"
_PACE = 0.25
_OUTAGE_TICKETS = 20
_PROMPT_TOKENS = 1500
_COLUMNS = ("", "Tickets", "Calls to the provider", "Billed but empty", "Dollars")
_TICKETS = {
    "I was charged twice this month": "billing",
    "The app crashes when I log in": "technical",
    "Do you have an office in Lisbon?": "other",
    "Please refund my last invoice": "billing",
    "The export button gives an error": "technical",
}


class Triage(BaseModel):
    label: Literal["billing", "technical", "other"]
    confidence: float


def _by_keywords(text: str) -> Triage:
    if any(word in text for word in ("charged", "refund", "invoice")):
        return Triage(label="billing", confidence=0.6)
    if any(word in text for word in ("crash", "error")):
        return Triage(label="technical", confidence=0.6)
    return Triage(label="other", confidence=0.0)


def _guard(name: str, breaker: BreakerPolicy) -> Guard[Triage]:
    return Guard(
        f"demo.{name}",
        routes=[Model(f"simulated:{name}", price=(3, 15), max_tokens=100)],
        instructions="Classify the support message.",
        output=Triage,
        fallback=_by_keywords,
        breaker=breaker,
    )


_GUARDED = _guard("triage", BreakerPolicy(cooldown=3))
# The same retries and fallback, behind a breaker that cannot trip.
_UNGUARDED = _guard("no-breaker", BreakerPolicy(failures=10**9, failure_rate=1))
_PREPAID = _guard("prepaid", BreakerPolicy(recovery=Budget(attempts=1)))


def _working(request: Request) -> Any:
    triage = Triage.model_validate({"label": _TICKETS[request.text], "confidence": 0.95})
    return answer(triage.model_dump_json(), usage=(_PROMPT_TOKENS, 20))


async def play(stay: bool, as_json: bool) -> int:
    def tell(text: str) -> None:
        say(text, sys.stderr if as_json else sys.stdout)

    def show_alert(alert: Alert) -> None:
        tell(f"  ALERT  {alert.text}")

    logging.getLogger("recloser.alerts").disabled = True
    with Provider() as provider:
        async with LocalServer(ui=True) as server:
            sdk = AsyncOpenAI(base_url=provider.env("sim")["SIM_BASE_URL"], api_key="none")
            guards = [_GUARDED, _UNGUARDED, _PREPAID]
            plugin = RecloserPlugin(guards, providers={"simulated": sdk}, alerts=show_alert)
            client = await server.connect(plugins=[plugin])
            tell("The provider and its prices are simulated. The server and the breakers are real.")
            tell(f"The Temporal UI is at {server.ui_url}")
            async with sdk, Worker(client, task_queue=_QUEUE):
                story = _Story(client, provider, tell)
                bills = await story.empty_replies()
                await story.no_credit()
                if as_json:
                    print_json(bills)
                else:
                    tell("\nAct one, measured on the same tickets at the same time:")
                    rows = (
                        (name, bill["tickets"], bill["calls"], bill["empty"], f"${bill['usd']:.4f}")
                        for name, bill in bills.items()
                    )
                    console().print(table(_COLUMNS, rows))
                if stay:
                    stop = stop_requested()
                    tell(f"\nThe UI stays at {server.ui_url} until Ctrl-C.")
                    await stop.wait()
                else:
                    tell("\nTo look around in the UI afterwards, run: recloser demo --stay")
    return 0


class _Story:
    def __init__(self, client: Client, provider: Provider, tell: Callable[[str], None]) -> None:
        self._client, self._provider, self._tell = client, provider, tell
        self._texts = itertools.cycle(_TICKETS)
        self._results: list[Result[Triage]] = []
        self._unguarded: list[asyncio.Task[Result[Triage]]] = []

    async def empty_replies(self) -> dict[str, dict[str, Any]]:
        self._script("\nAct one. The provider works.", _working)
        for _ in range(3):
            await self._both()
        self._script("It starts to send billed, empty replies.", answer(usage=(_PROMPT_TOKENS, 0)))
        for _ in range(_OUTAGE_TICKETS):
            await self._both()
        await asyncio.gather(*self._unguarded)
        self._script("It heals. The breaker waits out its cooldown, then probes.", _working)
        while (await self._both()).source != "route":
            pass
        await self._both()
        unguarded = await asyncio.gather(*self._unguarded)
        return {
            "Without the breaker": self._bill("no-breaker", unguarded),
            "With the breaker": self._bill("triage", self._results),
        }

    async def no_credit(self) -> None:
        breakers, pattern = Breakers(self._client), f"{_PREPAID.name}@*"

        async def state_is(state: str) -> None:
            while [each.state for each in await breakers.status(pattern)] != [state]:
                await asyncio.sleep(0.1)

        broke = error(429, "You exceeded your current quota.", code="insufficient_quota")
        self._script("\nAct two. Credit runs out, which no retry can mend.", broke)
        await self._ticket(_PREPAID)
        await state_is("open")
        await self._ticket(_PREPAID)
        self._tell("This breaker may probe once. To spare you the minute's wait: recloser probe")
        await breakers.probe(pattern, operator="demo")
        await asyncio.sleep(_PACE)
        while not (await self._ticket(_PREPAID)).spent.attempts:
            pass
        await state_is("locked_out")
        self._script("Someone adds credit. Only an operator ends a lock-out.", _working)
        await self._ticket(_PREPAID)
        self._tell("The operator sends the signal: recloser reset")
        await breakers.reset(pattern, reason="credit added", operator="demo")
        await asyncio.sleep(_PACE)
        while (await self._ticket(_PREPAID)).source != "route":
            pass

    def _script(self, news: str, reply: Any) -> None:
        self._tell(news)
        for model in ("triage", "no-breaker", "prepaid"):
            self._provider.script(model, reply)

    async def _both(self) -> Result[Triage]:
        text = next(self._texts)
        call = _UNGUARDED.execute(self._client, text, task_queue=_QUEUE)
        self._unguarded.append(asyncio.create_task(call))
        self._results.append(await self._ticket(_GUARDED, text))
        return self._results[-1]

    async def _ticket(self, guard: Guard[Triage], text: str | None = None) -> Result[Triage]:
        text = text or next(self._texts)
        result = await guard.execute(self._client, text, task_queue=_QUEUE)
        how = "the model" if result.source == "route" else "the fallback"
        reasons = ", ".join(each.reason for each in result.receipts)
        why = f" after {reasons}" if reasons else ""
        self._tell(f"  {text:<34} {result.value.label:<10} by {how}{why}")
        await asyncio.sleep(_PACE)
        return result

    def _bill(self, model: str, results: list[Result[Triage]]) -> dict[str, Any]:
        return {
            "tickets": len(results),
            "calls": len(self._provider.requests(model)),
            "empty": sum(each.outcome == "noop" for result in results for each in result.receipts),
            "usd": round(sum(result.spent.usd or 0.0 for result in results), 6),
        }
