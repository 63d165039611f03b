"""A task's workflow, apart from `app.py` so that the sandbox has little to load for each."""

import asyncio
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

with workflow.unsafe.imports_passed_through():
    from benchmarks.chaos import app
    from benchmarks.chaos.app import Bill, Order
    from recloser import Guard, Task, Unrecovered

# Without end: only the cover stops these retries.
_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.5), backoff_coefficient=1.5)
_NO_ROOM = {app.CAP: "too little left", app.PACE: "has no turn"}


@workflow.defn
class Ticket:
    @workflow.run
    async def run(self, order: Order) -> Bill:
        self.bill, id = Bill(began=workflow.time()), workflow.info().workflow_id
        calls = [f"{id} {step}" for step in range(1, order.calls + 1)]
        async with Task(order.budget):
            if order.kind in ("sorting", "drafting"):
                await self._call(app.sort, f"{id} 0")
            if order.kind == "streamed":
                await self._call(app.tell, calls[0], stream_to=app.TOPIC)
            elif guard := {"drafting": app.draft, "paced": app.notify}.get(order.kind):
                await asyncio.gather(*(self._call(guard, call) for call in calls))
            elif order.kind == "covered":
                await asyncio.gather(*map(self._search, calls))
        if order.kind == "remembering":
            await self._remember(order.fact(id), order.tenant)
        self.bill.served_in_full &= self.bill.answered
        return self.bill

    async def _call(self, guard: Guard[str], call: str, stream_to: str | None = None) -> None:
        bill = self.bill
        try:
            result = await guard.run(call, stream_to=stream_to)
        except Unrecovered as failure:
            made = [receipt for receipt in failure.receipts if receipt.outcome != "refused"]
            bill.answered = False
            bill.attempts += len(made)
            bill.usd += sum(receipt.cost.usd or 0.0 for receipt in made)
        else:
            said = " ".join(receipt.message for receipt in result.receipts)
            bill.refused_by |= {limit for limit, words in _NO_ROOM.items() if words in said}
            bill.served_in_full &= guard is app.sort or not result.degraded
            bill.attempts += result.spent.attempts
            bill.usd += result.spent.usd or 0.0
            bill.answers[call] = result.value
        if not workflow.unsafe.is_replaying():
            # Which worker saw this call end. One write, as workflows run on several threads.
            print(f"{app.CALL_ENDED} {guard.name} {call}\n", end="", flush=True)

    async def _search(self, call: str) -> None:
        timeout = timedelta(seconds=2 * app.TIMEOUT)
        try:
            self.bill.answers[call] = await workflow.execute_activity(
                app.search, call, start_to_close_timeout=timeout, retry_policy=_RETRIES
            )
        except ActivityError:
            self.bill.answered = False

    async def _remember(self, fact: str, tenant: str) -> None:
        try:
            await app.memory.observe.run(fact, key=tenant)
        except Unrecovered:
            self.bill.answered = False
            return
        found = await app.memory.recall.run(f"parcel {fact.split()[-1]}", key=tenant)
        self.bill.is_stored, self.bill.served_in_full = True, found.source == "route"
        if found.source == "route":
            self.bill.recalled = [each.text for each in found.value]
