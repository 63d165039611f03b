"""What the guarded calls of one workflow run share, and the interceptor that provides it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError, FailureError
from temporalio.worker import (
    ExecuteWorkflowInput,
    HandleQueryInput,
    HandleSignalInput,
    HandleUpdateInput,
    StartActivityInput,
    WorkflowInboundInterceptor,
    WorkflowOutboundInterceptor,
)

from recloser.breakers.base import names
from recloser.breakers.base.budget import Cost
from recloser.breakers.call.plan import AttemptRequest
from recloser.breakers.call.receipts import Result
from recloser.breakers.call.shares import Shares
from recloser.breakers.conversation.recipes import Recipe
from recloser.breakers.spec.guard import GuardSpec
from recloser.temporal.events import WorkflowEvent
from recloser.temporal.wire import misuse, request_header
from recloser.workflows.run.call_log import CallLog
from recloser.workflows.run.family import Family, FamilyInterceptor
from recloser.workflows.run.handlers import Handlers
from recloser.workflows.run.index import drop_inherited
from recloser.workflows.run.parking import ParkedCalls, is_live
from recloser.workflows.run.plans import Plans
from recloser.workflows.run.scope import EnclosingTask
from recloser.workflows.run.throttle import Throttle


@dataclass(frozen=True)
class Host:
    """What a run may use of the worker that it runs on."""

    # For `guard.execute`: what gives a guard's declaration and its `run`, with a call's options.
    guards: Mapping[str, Callable[..., tuple[GuardSpec, Callable[..., Awaitable[Result[Any]]]]]]
    listener: Callable[[str, WorkflowEvent], None] | None = None
    has_external_storage: bool = False
    has_codec: bool = False
    service: str = ""


# What the UI asks for a workflow's details.
_METADATA_QUERY = "__temporal_workflow_metadata"

REQUEST: ContextVar[AttemptRequest | None] = ContextVar("recloser_request", default=None)
_RUN: ContextVar["Run | None"] = ContextVar("recloser_run", default=None)


class Run:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.call_log = CallLog()
        self.parked_calls = ParkedCalls(self.call_log)
        self.plans = Plans(self.call_log)
        self.throttle = Throttle()
        # What attempts have really cost, and how conversations were compressed, whatever the task.
        self.dearest: dict[str, Cost] = {}
        self.recipes: tuple[Recipe, ...] = ()
        self.tasks: list[EnclosingTask] = []
        self.shares = Shares()
        self.handlers = Handlers()
        self.family = Family()
        self._events = 0

    @staticmethod
    def current(who: str) -> "Run":
        if not workflow.in_workflow():
            raise RuntimeError(
                f"{who} works inside a Temporal workflow; elsewhere, use guard.execute(client, ...)"
            )
        run = _RUN.get()
        if run is None:
            raise misuse(f"{who} needs a worker with RecloserPlugin: pass it to Client.connect")
        return run

    @cached_property
    def chance(self) -> Random:
        """Not the workflow's own stream: one more draw from that would change the user's ids."""
        return workflow.new_random(names.TAG)

    def misuse(self, guard: str, problem: str, error: BaseException) -> ApplicationError:
        return misuse(f"guard {guard!r}: {problem}", error, has_codec=self.host.has_codec)

    def new_id(self) -> str:
        return self.chance.randbytes(16).hex()

    def tell(self, event: WorkflowEvent, call: str | None = None) -> None:
        """Tell the worker, outside the history, as the SDK does with metrics.

        A retried workflow task may end its calls in another order, so theirs go by their ids.
        """
        self._events += call is None
        if self.host.listener is not None and not workflow.unsafe.is_replaying():
            self.host.listener(call or f"{workflow.info().run_id}:{self._events}", event)


class RunInterceptor(WorkflowInboundInterceptor):
    """Handlers start with contexts of their own, so each is given the run and the main task."""

    def __init__(self, next: WorkflowInboundInterceptor, host: Host) -> None:
        super().__init__(next)
        self._run = Run(host)

    def init(self, outbound: WorkflowOutboundInterceptor) -> None:
        super().init(_RequestInterceptor(FamilyInterceptor(outbound, self._run.family)))

    async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
        _RUN.set(self._run)
        drop_inherited()
        self._run.handlers.main = asyncio.current_task()
        try:
            result = await self.next.execute_workflow(input)
        except (FailureError, asyncio.CancelledError, workflow.ContinueAsNewError):
            if is_live():
                await self._run.family.leave()
            raise
        else:
            await self._run.family.leave()
            return result
        finally:
            if is_live():
                self._run.call_log.close()

    async def handle_query(self, input: HandleQueryInput) -> Any:
        answer = await self.next.handle_query(input)
        return self._run.call_log.added_to(answer) if input.query == _METADATA_QUERY else answer

    async def handle_signal(self, input: HandleSignalInput) -> None:
        self._join()
        await self.next.handle_signal(input)

    async def handle_update_handler(self, input: HandleUpdateInput) -> Any:
        self._join()
        return await self.next.handle_update_handler(input)

    def _join(self) -> None:
        _RUN.set(self._run)
        self._run.handlers.join()


class _RequestInterceptor(WorkflowOutboundInterceptor):
    def start_activity(self, input: StartActivityInput) -> workflow.ActivityHandle[Any]:
        if (request := REQUEST.get()) is not None:
            input.headers = {**input.headers, **request_header(request)}
        return self.next.start_activity(input)
