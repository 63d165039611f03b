"""What a workflow shows of its guarded calls: in the UI, a query, its memo and its attributes.

A healthy call leaves nothing in the history.
"""

from collections import deque
from collections.abc import Callable

from temporalio import workflow
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.common import RawValue
from temporalio.converter import PayloadConverter

from recloser.breakers.base import names
from recloser.breakers.task.records import (
    KEPT_ORDERS,
    LISTED_PARKED,
    Acknowledgement,
    CallRecord,
    Entry,
    ParkedCall,
    RunStatus,
    TaskRecord,
)
from recloser.breakers.views.pages import as_markdown, run_page
from recloser.workflows.run.index import Index

_HEADING = "### recloser"
_MOST_RECEIPTS = 200
_MOST_TASKS = 5
# The server refuses a search attribute of over 2 KB.
_LONGEST_LIST = 1800
_WRITTEN_SINGLY, _MOST_SHARING = 10, 100


class CallLog:
    def __init__(self) -> None:
        self.indexed = self.lists_fallbacks = False
        self._tasks: list[Callable[[], TaskRecord]] = []
        self._last_task: tuple[TaskRecord, ...] = ()
        self._calls: deque[CallRecord] = deque(maxlen=20)
        self._covered: deque[CallRecord] = deque(maxlen=20)
        self._orders: deque[Acknowledgement] = deque(maxlen=KEPT_ORDERS)
        self._parked: tuple[ParkedCall, ...] = ()
        # By guard: why it is degraded, and the tasks that were open then.
        self._degraded: dict[str | None, tuple[str, list[Callable[[], TaskRecord]]]] = {}
        self._first_degraded: tuple[str | None, str] | None = None
        self._has_healed = False
        self._fell_back: list[str] = []
        self._index = Index()
        self._is_open = False
        # The latest calls that are alike: how many, and how many of them no memo holds yet.
        self._alike = self._unwritten = 0

    def status(self) -> RunStatus:
        return RunStatus(
            calls=tuple(sorted((*self._calls, *self._covered), key=lambda call: call.at)),
            tasks=tuple(record() for record in self._tasks[:_MOST_TASKS]) or self._last_task,
            parked=self._parked,
            orders=tuple(self._orders),
        )

    def open(self) -> None:
        if self._is_open:
            return
        self._is_open = True
        # The SDK would evaluate a method's annotations in every run, which is slow in the sandbox.
        answer = lambda *_: self.status().to_wire()  # noqa: E731
        workflow.set_query_handler(names.RUN_QUERY, answer)
        if not workflow.get_query_handler("status") and not workflow.get_dynamic_query_handler():
            workflow.set_query_handler("status", answer)

    def called(self, call: CallRecord, *, is_trouble: bool, may_share: bool) -> None:
        """Record a call that has something to explain. A long run of like ones shares records."""
        call = call.but(receipts=call.receipts[:_MOST_RECEIPTS])
        if not (may_share and self._calls and call.repeats(self._calls[-1])):
            self.flush()
            self._alike = 0
        self._calls.append(call)
        self._alike += 1
        self._unwritten += 1
        if self._alike <= _WRITTEN_SINGLY or self._unwritten >= _MOST_SHARING:
            self.flush()
        if is_trouble:
            if call.source in ("fallback", None) and self.lists_fallbacks:
                listed = list(dict.fromkeys([*self._fell_back, names.keyword(call.guard)]))
                self._fell_back = listed if len(str(listed)) <= _LONGEST_LIST else self._fell_back
            self.degraded(call.guard, call.reason)

    def covered(self, call: CallRecord) -> None:
        """With no memo, which would be a command: the history has it in the activity's outcome."""
        self.open()
        self._covered.append(call)

    def answered(self, guard: str) -> None:
        """A whole answer ends a guard's trouble, once the task that had the trouble is over."""
        for each in (guard, None):
            if each in self._degraded and set(self._degraded[each][1]).isdisjoint(self._tasks):
                del self._degraded[each]
                self._has_healed = True
                self._list()

    def close(self) -> None:
        """A run that has ended is listed as degraded if it ever was."""
        self.flush()
        if self._has_healed and self._first_degraded and not self._degraded:
            self.degraded(*self._first_degraded)

    def flush(self) -> None:
        if self._unwritten:
            call, self._unwritten = self._calls[-1].but(count=self._unwritten), 0
            workflow.upsert_memo({names.TAG: Entry(call=call).to_wire()})

    def began(self, task: Callable[[], TaskRecord]) -> None:
        self._tasks.append(task)

    def ended(self, task: Callable[[], TaskRecord]) -> None:
        self._tasks.remove(task)
        self._last_task = (task(),)

    def task_changed(self, task: TaskRecord) -> None:
        workflow.upsert_memo({names.TAG: Entry(task=task).to_wire()})

    def degraded(self, guard: str | None, reason: str) -> None:
        """The first cause is the one that the workflow is listed under."""
        self._first_degraded = self._first_degraded or (guard, reason)
        self._degraded.setdefault(guard, (reason, list(self._tasks)))
        self._list()

    def parked(self, calls: tuple[ParkedCall, ...]) -> None:
        """The memo lists a few, or the history would grow with the square of their number."""
        listed, self._parked = self._parked[:LISTED_PARKED], calls
        if listed != calls[:LISTED_PARKED]:
            memo = [call.to_wire() for call in calls[:LISTED_PARKED]]
            workflow.upsert_memo({names.PARKED_MEMO: memo or None})
        self._list()

    def acknowledge(self, order: str, took_effect: bool, message: str) -> None:
        self._orders.append(Acknowledgement(order=order, took_effect=took_effect, message=message))

    def added_to(self, metadata: RawValue) -> RawValue:
        """Our part of the UI's details, under the workflow's own, drawn only when asked for."""
        status = self.status()
        if not (page := as_markdown(run_page(status.but(parked=status.parked[:LISTED_PARKED])))):
            return metadata
        converter = PayloadConverter.default
        shown = converter.from_payload(metadata.payload, WorkflowMetadata)
        shown.current_details = f"{shown.current_details.rstrip()}\n\n{_HEADING}\n\n{page}".lstrip()
        return RawValue(converter.to_payload(shown))

    def _list(self) -> None:
        if not self.indexed:
            return
        if self._parked:
            call = self._parked[0]
            self._index.show("parked", call.guard, call.reason, self._fell_back)
        elif self._degraded:
            guard, (reason, _) = next(iter(self._degraded.items()))
            self._index.show("degraded", guard, reason, self._fell_back)
        else:
            self._index.show(None, None, None, self._fell_back)
