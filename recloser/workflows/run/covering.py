"""A workflow's side of its covered calls: their shares of its budgets, and their receipts.

Nothing here issues a command, but for a child of a shared task, which tells the task's owner what
it has spent. A task's guards make room for covered calls only if their recorded plans say so.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, ClassVar, NoReturn, TypeVar

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.converter import (
    ActivitySerializationContext,
    PayloadConverter,
    TransferTypeConverter,
    WithSerializationContext,
    transfer_type_convertible,
)
from temporalio.exceptions import ActivityError, ApplicationError
from temporalio.worker import (
    ContinueAsNewInput,
    ExecuteWorkflowInput,
    HandleSignalInput,
    HandleUpdateInput,
    StartActivityInput,
    StartLocalActivityInput,
    WorkflowInboundInterceptor,
    WorkflowOutboundInterceptor,
)

from recloser.breakers.base import names
from recloser.breakers.base.budget import Budget, Ledger, Spent
from recloser.breakers.call.covered import Report
from recloser.breakers.call.shares import Account, Claim, Shares
from recloser.breakers.spec.covers import Covers
from recloser.temporal.covered import payloads_of, report_in, share_header
from recloser.temporal.wire import json_payload
from recloser.workflows.run.parking import is_live
from recloser.workflows.run.run import REQUEST, Run
from recloser.workflows.run.scope import Scope

Start = TypeVar("Start", StartActivityInput, StartLocalActivityInput)

# Strands puts a failed call in this. Temporal takes it for a bug, and retries the task for ever.
_WRAPPER = "EventLoopException"


class CoveredCalls(WorkflowInboundInterceptor):
    def __init__(
        self, next: WorkflowInboundInterceptor, covers: Covers, budget: Budget | None
    ) -> None:
        super().__init__(next)
        self._covers, self._budget = covers, budget

    def init(self, outbound: WorkflowOutboundInterceptor) -> None:
        super().init(_Outbound(outbound, self._covers, self._budget))

    async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
        return await self._unwrapping(self.next.execute_workflow(input))

    async def handle_signal(self, input: HandleSignalInput) -> None:
        await self._unwrapping(self.next.handle_signal(input))

    async def handle_update_handler(self, input: HandleUpdateInput) -> Any:
        return await self._unwrapping(self.next.handle_update_handler(input))

    async def _unwrapping(self, work: Awaitable[Any]) -> Any:
        """A model call's failure that nobody caught ends the work, as in any other framework."""
        try:
            return await work
        except Exception as error:
            cause: BaseException | None = error
            while cause is not None and type(cause).__name__ == _WRAPPER:
                cause = cause.__cause__
            activity = cause.activity_type if isinstance(cause, ActivityError) else ""
            if cause is None or cause is error or not self._covers.may_be_a_model_call(activity):
                raise
        await Run.current("A cover").family.leave()
        raise cause


class _Outbound(WorkflowOutboundInterceptor):
    def __init__(
        self, next: WorkflowOutboundInterceptor, covers: Covers, budget: Budget | None
    ) -> None:
        super().__init__(next)
        self._covers, self._budget = covers, budget

    @cached_property
    def _own(self) -> tuple[Account, ...]:
        """The workflow's own budget. A handler may need it before the workflow has run."""
        if self._budget is None:
            return ()
        info = workflow.info()
        ledger = Ledger(budget=self._budget, began=info.start_time.timestamp())
        if (header := info.headers.get(names.COVERED)) is not None:
            ledger = Ledger.model_validate_json(header.data).but(budget=self._budget)
        return (Account(ledger),)

    def start_activity(self, input: StartActivityInput) -> workflow.ActivityHandle[Any]:
        return self._start(input, self.next.start_activity)

    def start_local_activity(self, input: StartLocalActivityInput) -> workflow.ActivityHandle[Any]:
        return self._start(input, self.next.start_local_activity)

    def continue_as_new(self, input: ContinueAsNewInput) -> NoReturn:
        for account in self._own:
            ledger = json_payload(account.spent_without(None).model_dump_json())
            input.headers = {**input.headers, names.COVERED: ledger}
        self.next.continue_as_new(input)

    def _start(
        self, input: Start, start: Callable[[Start], workflow.ActivityHandle[Any]]
    ) -> workflow.ActivityHandle[Any]:
        """Frameworks expect the activity's own handle, so this only listens to it."""
        is_model = self._covers.may_be_a_model_call(input.activity)
        if REQUEST.get() is not None or not (is_model or self._covers.of_activity(input.activity)):
            return start(input)
        call = _CoveredCall(input, self._own, is_model)
        try:
            handle = start(input)
        except Exception:
            call.give_back()  # or guards would wait for its share for ever
            raise
        handle.add_done_callback(call.ended)
        return handle


class _CoveredCall:
    def __init__(
        self,
        input: StartActivityInput | StartLocalActivityInput,
        own: tuple[Account, ...],
        is_model: bool,
    ) -> None:
        run = self._run = Run.current("A cover")
        self._is_model, self._converter = is_model, _converter_for(input)
        self._returns = input.ret_type
        self._report: Report | None = None
        input.ret_type = type("CoveredResult", (_Result,), {"read": self._read})

        scope = run.handlers.joined if run.handlers.is_adrift() else Scope.current()
        # A handler's call cannot wait for `run` to open its task.
        self._is_early = run.handlers.is_adrift() and not scope.tasks
        run.handlers.unbudgeted += self._is_early
        self._scope, budgets = scope, (*scope.accounts, *own)
        input.headers = {**input.headers, **run.family.for_covered_call(scope, bool(budgets))}
        accounts = (*budgets, *map(Account, run.family.clocks))
        self._share = run.shares.begin(input.activity, accounts)
        if accounts:
            _answer_workers(run.shares)
            input.headers = {**input.headers, **share_header(self._share)}

    def _read(self, payload: Payload) -> Any:
        self._report = report_in([payload])
        hints = [self._returns] if self._returns else None
        return self._converter.from_payloads([payload], hints)[0]

    def give_back(self) -> None:
        self._run.shares.end(self._share.call, Spent(), None)

    def ended(self, handle: asyncio.Future[Any]) -> None:
        if not is_live():
            return
        error = asyncio.CancelledError() if handle.cancelled() else handle.exception()
        report = self._report
        if failure := getattr(error, "failure", None):
            report = report_in(payloads_of(failure))
        run, shares, call = self._run, self._run.shares, self._share.call
        late = run.handlers.joined if self._is_early else Scope()
        if report is not None and report.record.receipts:
            run.call_log.covered(report.record)
        if report is not None:
            spent = report.record.spent
            run.family.spent(spent, late if late.tasks else self._scope, spent.attempts)
        spent, dearest = (report.record.spent, report.dearest) if report else shares.claimed(call)
        cause = error.cause if isinstance(error, ActivityError) else error
        if error is not None and not isinstance(cause, ApplicationError):
            spent = shares.unreported(call, spent, dearest, self._is_model)
        for account in late.accounts:
            account.charge(spent)
        shares.end(call, spent, dearest)


class _Reader(TransferTypeConverter[Any, RawValue]):
    transfer_type = RawValue

    def to_transfer_type(self, value: Any) -> RawValue:
        raise NotImplementedError("it is only ever a type to decode to")

    def from_transfer_type(self, value: RawValue, type_hint: type["_Result"]) -> Any:
        return type_hint.read(value.payload)


@transfer_type_convertible(_Reader)
class _Result:
    """As an activity's result type, it has `read` decode the payload, metadata and all."""

    read: ClassVar[Callable[[Payload], Any]]


def _answer_workers(shares: Shares) -> None:
    if workflow.get_query_handler(names.SHARE_QUERY) is None:
        workflow.set_query_handler(names.SHARE_QUERY, lambda call: shares.of(call).to_wire())
        workflow.set_signal_handler(
            names.CLAIM_SIGNAL, lambda claim: shares.claim(Claim.model_validate(claim))
        )


def _converter_for(input: StartActivityInput | StartLocalActivityInput) -> PayloadConverter:
    converter, info = workflow.payload_converter(), workflow.info()
    if not isinstance(converter, WithSerializationContext):
        return converter
    context = ActivitySerializationContext(
        namespace=info.namespace,
        workflow_id=info.workflow_id,
        workflow_type=info.workflow_type,
        activity_type=input.activity,
        activity_id=input.activity_id,
        activity_task_queue=getattr(input, "task_queue", None) or info.task_queue,
        is_local=isinstance(input, StartLocalActivityInput),
    )
    return converter.with_context(context)
