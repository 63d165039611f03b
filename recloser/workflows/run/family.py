"""A run's part in a tree of workflows that share a budget.

Workers enforce the budget, through its own workflow. The signals here only keep the owner's
`spent` up to date.
"""

import asyncio
import contextlib
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NoReturn

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.exceptions import FailureError
from temporalio.worker import (
    ContinueAsNewInput,
    StartChildWorkflowInput,
    WorkflowOutboundInterceptor,
)

from recloser.breakers.base import names
from recloser.breakers.base.budget import Cost, Ledger, Spent
from recloser.breakers.base.text import brief
from recloser.breakers.call.plan import Plan
from recloser.breakers.limits.limit import Terms
from recloser.breakers.limits.sharing import ChildSpending, Inheritance, Pool
from recloser.temporal.wire import inheritance_in, json_payload, misuse
from recloser.workflows.run.scope import EnclosingTask, Scope

# Each signal lengthens the owner's history.
_BETWEEN_SIGNALS = 5.0
_NOTHING = Inheritance()


class Family:
    def __init__(self) -> None:
        # For each of this run's pools, its task and those around that.
        self._owned: dict[str, tuple[EnclosingTask, ...]] = {}
        self._heard: set[str] = set()
        self._unsent, self._sent_at = Spent(), -math.inf
        self._sending: set[asyncio.Task[None]] = set()
        self._has_warned = False

    @cached_property
    def inherited(self) -> Inheritance:
        return inheritance_in(workflow.info().headers)

    @property
    def clocks(self) -> tuple[Ledger, ...]:
        return tuple(pool.clock for pool in self.inherited.pools)

    def terms(self, scope: Scope) -> tuple[Terms, ...]:
        return tuple(terms for pool in self._pools(scope) for terms in pool.terms)

    def check(self, plan: Plan, scope: Scope) -> None:
        if not scope.tasks and (problem := self.inherited.problem(plan)):
            raise misuse(problem)
        counts_dollars = any(pool.budget.usd is not None for pool in self.inherited.pools)
        if counts_dollars and (problem := plan.unknown_price):
            raise misuse(problem)

    def new_pool(self, ledger: Ledger) -> Pool:
        """It draws no random number, so a running workflow's task can become shared."""
        info = workflow.info()
        return Pool(
            id=f"{info.original_execution_run_id}.{len(self._owned)}",
            owner=info.workflow_id,
            budget=ledger.budget,
            began=ledger.began,
            before=ledger.spent,
        )

    def own(self, pool: Pool, tasks: tuple[EnclosingTask, ...]) -> None:
        self._owned[pool.id] = tasks
        workflow.set_signal_handler(names.SPENT_SIGNAL, self._hear)

    def raised(self, pool: Pool) -> None:
        for terms in pool.terms:
            self._send(names.limit_id(terms.name), names.RAISE_SIGNAL, terms.amount)

    def for_child(self, scope: Scope) -> Mapping[str, Payload]:
        escapes = self.inherited.escapes
        if nearest := next((t for t in scope.tasks if Scope((t,)).limits_dollars), None):
            escapes = None if nearest.pool else workflow.info().workflow_id
        return _header(Inheritance(pools=self._pools(scope), escapes=escapes))

    def for_covered_call(self, scope: Scope, has_budget: bool) -> Mapping[str, Payload]:
        escapes = None if has_budget else self.inherited.escapes
        return _header(Inheritance(pools=self._pools(scope), escapes=escapes))

    def watch(self, child: workflow.ChildWorkflowHandle[Any, Any], scope: Scope) -> None:
        """Every child with the plugin signals before it ends."""

        def ended(_: object) -> None:
            if child.id not in self._heard and not child.cancelled() and not child.exception():
                problem = "Child %s ran without RecloserPlugin: its own children were in no budget"
                workflow.logger.warning(problem, brief(child.id))
            self._heard.discard(child.id)

        if any(task.pool for task in scope.tasks):
            child.add_done_callback(ended)

    def spent(self, cost: Cost, scope: Scope, attempts: int = 1) -> None:
        parent = self.inherited.escapes
        is_loose = parent and cost.usd and not scope.limits_dollars
        if is_loose and not self._has_warned:
            self._has_warned = True
            problem = "This workflow spends outside the dollar budget of %s; see Task(shared=True)"
            workflow.logger.warning(problem, brief(parent))
        if self.inherited.pools:
            self._unsent = self._unsent.plus(cost, attempts)
            if workflow.time() >= self._sent_at + _BETWEEN_SIGNALS:
                self._tell_owners()

    async def leave(self) -> None:
        """So that the owners know all before they hear that this run has ended."""
        if self.inherited.pools:
            self._tell_owners()
            await workflow.wait_condition(lambda: not self._sending)

    def _pools(self, scope: Scope) -> tuple[Pool, ...]:
        return (*(task.pool for task in scope.tasks if task.pool), *self.inherited.pools)

    def _tell_owners(self) -> None:
        pools = self.inherited.pools
        news = ChildSpending(
            workflow_id=workflow.info().workflow_id,
            pools=tuple(pool.id for pool in pools),
            spent=self._unsent,
        )
        self._unsent, self._sent_at = Spent(), workflow.time()
        for owner in dict.fromkeys(pool.owner for pool in pools):
            self._send(owner, names.SPENT_SIGNAL, news.to_wire())

    def _send(self, workflow_id: str, signal: str, payload: Any) -> None:
        async def send() -> None:
            with contextlib.suppress(FailureError):  # that workflow is not running
                await workflow.get_external_workflow_handle(workflow_id).signal(signal, payload)
            self._sending.discard(sending)

        self._sending.add(sending := asyncio.create_task(send()))

    def _hear(self, *payloads: Any) -> None:
        with contextlib.suppress(ValueError, IndexError):  # anyone can send any signal
            news = ChildSpending.model_validate(payloads[0])
            self._heard.add(news.workflow_id)
            for task in dict.fromkeys(t for id in news.pools for t in self._owned.get(id, ())):
                ledger = task.account.ledger
                spent = ledger.spent.plus(news.spent, news.spent.attempts)
                task.account.ledger = ledger.but(spent=spent)


class FamilyInterceptor(WorkflowOutboundInterceptor):
    def __init__(self, next: WorkflowOutboundInterceptor, family: Family) -> None:
        super().__init__(next)
        self._family = family

    async def start_child_workflow(
        self, input: StartChildWorkflowInput
    ) -> workflow.ChildWorkflowHandle[Any, Any]:
        scope = Scope.current()
        input.headers = {**input.headers, **self._family.for_child(scope)}
        child = await self.next.start_child_workflow(input)
        self._family.watch(child, scope)
        return child

    def continue_as_new(self, input: ContinueAsNewInput) -> NoReturn:
        input.headers = {**input.headers, **_header(self._family.inherited)}
        self.next.continue_as_new(input)


def _header(inheritance: Inheritance) -> Mapping[str, Payload]:
    if inheritance == _NOTHING:
        return {}
    return {names.SHARING_HEADER: json_payload(inheritance.model_dump_json(exclude_defaults=True))}
