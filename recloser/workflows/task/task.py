"""Task: many calls under one budget, with a degradation score and a yield."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from temporalio import workflow

from recloser.breakers.base import names
from recloser.breakers.base.budget import Budget, Ledger, Spent, raised
from recloser.breakers.base.hints import described
from recloser.breakers.base.text import brief
from recloser.breakers.base.values import count
from recloser.breakers.call.receipts import Result
from recloser.breakers.conversation.recipes import to_carry
from recloser.breakers.scorecard.counting import id_of
from recloser.breakers.task.action_log import ActionLog, ActionResult, storable
from recloser.breakers.task.degradation import Score
from recloser.breakers.task.loops import OnLoop, checked_on_loop
from recloser.temporal.wire import misuse
from recloser.workflows.guard.guard import Guard
from recloser.workflows.run.parking import is_live
from recloser.workflows.run.run import Run
from recloser.workflows.run.scope import SCOPE, Scope
from recloser.workflows.task.loop_watch import go_on_handler
from recloser.workflows.task.summaries import summary_of
from recloser.workflows.task.tracker import TaskState, TaskTracker


class Task:
    """`async with Task(budget) as task`: every guarded or covered call inside draws on it.

    `requires` names the guards or steps that the task must keep using. `summarize` is a guard
    from text to text, which compresses a conversation's older turns when the context runs short.
    An alert goes out if the quality that you score falls under `alert_below`. `resume` takes what
    `carry_over` gave before continue-as-new. If it is `shared`, child workflows and theirs draw on
    the budget too. `on_loop` says what to do about an agent that goes in circles: "warn", "nudge"
    the model too, or "stop" its calls.

    Signal and update handlers draw on the outermost task that the workflow's `run` has open.
    """

    def __init__(
        self,
        budget: Budget | None = None,
        *,
        requires: Sequence[str] = (),
        summarize: Guard[str] | None = None,
        alert_below: float | None = None,
        resume: Mapping[str, Any] | None = None,
        shared: bool = False,
        on_loop: OnLoop = "warn",
    ) -> None:
        with _as_misuse():
            self._on_loop = checked_on_loop(on_loop)
        if budget is not None and not isinstance(budget, Budget):
            raise misuse(f"Task takes a Budget, not {type(budget).__name__}")
        self._budget, self._requires, self._resume = budget or Budget(), requires, resume
        self._summarize, self._alert_below = summarize, alert_below
        self._shared = shared
        self._entered: TaskTracker | None = None

    if not TYPE_CHECKING:

        def __enter__(self, *_: object) -> None:
            raise misuse("Write: async with Task(budget) as task")

        __exit__ = __enter__

    async def __aenter__(self) -> Self:
        self._run, self._outside = Run.current("Task"), SCOPE.get()
        if self._entered is not None:
            raise misuse("A Task can be entered once; make another")
        around = await self._run.handlers.scope(lambda: workflow.patched(names.HANDLERS_PATCH))
        parent = next((each for each in around.tasks if isinstance(each, TaskTracker)), None)
        summarizer = None if self._summarize is None else partial(summary_of, self._summarize)
        tracker = TaskTracker(
            self._run, self._first_state(), parent, summarizer, self._alert_below, self._on_loop
        )
        self._entered = tracker
        if self._shared and tracker.pool is None:
            tracker.state = tracker.state.but(pool=self._run.family.new_pool(tracker.ledger))
        if tracker.pool is not None:
            self._run.family.own(tracker.pool, tracker.chain)
        if parent is None and self._resume is None:
            tracker.count("tasks")
        SCOPE.set(Scope(tracker.chain))
        if parent is None:
            self._run.handlers.opened(tracker)
        self._run.tasks.append(tracker)
        self._run.call_log.open()
        self._run.call_log.began(tracker.record)
        if not workflow.get_signal_handler(names.RAISE_BUDGET_SIGNAL):
            workflow.set_signal_handler(names.RAISE_BUDGET_SIGNAL, _budget_raiser(self._run))
            workflow.set_signal_handler(names.GO_ON_SIGNAL, go_on_handler(self._run))
        if self._on_loop != "warn":
            tracker.adopt_rules()
        tracker.review()
        return self

    async def __aexit__(self, *exception: object) -> None:
        SCOPE.set(self._outside)
        self._run.handlers.closed(self._tracker)
        self._run.tasks.remove(self._tracker)
        if is_live():
            self._tracker.end()
            self._run.call_log.ended(self._tracker.record)

    @property
    def budget(self) -> Budget:
        return self._tracker.ledger.budget

    @property
    def spent(self) -> Spent:
        return self._tracker.spent

    @property
    def held(self) -> Spent:
        """What running attempts and covered calls have reserved, and not yet settled."""
        return self._tracker.ledger.held

    @property
    def score(self) -> Score:
        return self._tracker.score

    def step(self, name: str, *, ok: bool = True, kind: str | None = None) -> None:
        """Record an action of your own, such as a run of a required component."""
        self._act(name, ok, kind, tool=False)
        self._tracker.loop_watch.acted(name)

    def tool(
        self,
        name: str,
        *,
        ok: bool = True,
        kind: str | None = None,
        args: Any = None,
        result: Any = None,
    ) -> None:
        """Record a use of a tool. Only digests of `args` and `result` are kept, to find loops."""
        tracker, has_data = self._tracker, args is not None or result is not None
        if has_data:
            tracker.adopt_rules()
        self._act(name, ok, kind, tool=True, compared=has_data or tracker.loop_watch.awaits(name))
        with _as_misuse():
            tracker.loop_watch.tool(storable(name, "A tool's name"), ok, args, result)

    def compacted(self, *, summary: bool = False) -> None:
        """Record that you dropped context, or replaced it by a summary."""
        self._tracker.track(lambda track: track.compacted(workflow.time(), summary=summary))

    def restarted(self) -> None:
        """Record a restart of whatever the agent works on."""
        self._tracker.track(lambda track: track.restarted(workflow.time()))

    def checkpoint(self) -> None:
        """Start the score afresh. The budget goes on."""
        tracker = self._tracker
        tracker.loop_watch.forgive()
        track = tracker.state.track.checkpointed(workflow.time())
        tracker.state = tracker.state.but(track=track, warned=())
        tracker.review()

    def used(self, *memories: Any) -> None:
        """Record that these recalled memories, or ids, or lists of either, were used."""
        for given in memories:
            for each in given if isinstance(given, list | tuple | set) else [given]:
                id = each if isinstance(each, str | int) else id_of(each)
                if id is None:
                    raise misuse(f"task.used takes memories or ids, not {type(each).__name__}")
                self._tracker.used([str(id)])

    def turn(self, *, called_tools: bool) -> None:
        """Record a turn of your own agent. Guards whose output is Reply record theirs."""
        self._tracker.count("tool_turns" if called_tools else "final_turns")

    def useful(self, outcomes: int = 1) -> None:
        """Record useful outcomes, which the dollars of the guards used so far are set against."""
        tracker = self._tracker
        with _as_misuse():
            outcomes = count(outcomes, "outcomes")
        for guard in (names.TASKS, *tracker.root.state.harvest.calls):
            tracker.count("useful", outcomes, guard)

    def quality(self, value: float, of: Result[Any] | None = None) -> None:
        """Score an answer, higher being better. `of` tells degraded answers from normal ones."""
        tracker = self._tracker
        if not isinstance(of, Result | None):
            raise misuse(f"task.quality(of=) takes a Result, not {type(of).__name__}")
        with _as_misuse():
            tracker.track(lambda track: track.scored(value))
        is_degraded = tracker.state.degraded_at is not None if of is None else of.degraded
        kind = "degraded" if is_degraded else "normal"
        tracker.count(f"{kind}_quality", value)
        tracker.count(f"{kind}_scored")

    def carry_over(self) -> dict[str, Any]:
        """The task as plain data, for `Task(resume=)` after continue-as-new."""
        tracker = self._tracker
        tracker.report()
        ledger = tracker.ledger
        for hold in ledger.holds:  # nobody will settle these
            ledger = ledger.settle(hold, hold.as_cost)
        state = tracker.state.but(trails=tracker.root.state.trails.to_carry())
        return state.but(ledger=ledger, recipes=to_carry(self._run.recipes)).to_wire()

    @property
    def _tracker(self) -> TaskTracker:
        if self._entered is None:
            raise misuse("Enter the Task first: async with Task(budget) as task")
        return self._entered

    def _first_state(self) -> TaskState:
        now = workflow.time()
        with _as_misuse():
            if self._resume is not None:
                return TaskState.model_validate(self._resume)
            ledger = Ledger(budget=self._budget, began=now)
            return TaskState(ledger=ledger, track=ActionLog.begin(now, self._requires))

    def _act(
        self, name: str, ok: bool, kind: str | None, *, tool: bool, compared: bool = False
    ) -> None:
        result: ActionResult = "ok" if ok else "blocked"
        now = workflow.time()
        with _as_misuse():
            self._tracker.track(
                lambda track: track.acted(
                    name, now, kind=kind, result=result, tool=tool, compared=compared
                )
            )


@contextmanager
def _as_misuse() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise misuse(f"Task: {described(error)}") from None


def _budget_raiser(run: Run) -> Callable[..., None]:
    def raise_budget(*payloads: Any) -> None:
        try:
            fields = dict(payloads[0])
            order = brief(fields.get("id", ""), 40)
            wanted = Budget(**{name: fields.get(name) for name in Budget.model_fields})
        except (ValueError, TypeError, IndexError, OverflowError):
            run.call_log.acknowledge("", False, 'Send the new limits, such as {"usd": 0.5}')
            return
        before = [task.account.ledger for task in run.tasks]
        for task in run.tasks:
            ledger = task.account.ledger
            task.account.ledger = ledger.but(budget=raised(ledger.budget, wanted))
            if task.pool is not None:
                run.family.raised(task.pool)
        run.shares.grant()
        if before == [task.account.ledger for task in run.tasks]:
            run.call_log.acknowledge(order, False, "No running task has a lower limit than that")
        else:
            limits = wanted.model_dump_json(exclude_none=True)
            run.call_log.acknowledge(order, True, f"The budget is raised to {limits}")

    return raise_budget
