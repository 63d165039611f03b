"""A running task's bookkeeping: its budget, its score, its yield and its conversations."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from temporalio import workflow

from recloser.breakers.base import names
from recloser.breakers.base.budget import Ledger, Spent
from recloser.breakers.base.text import brief
from recloser.breakers.base.values import Frozen
from recloser.breakers.call.plan import RULES, RoutePlan
from recloser.breakers.call.shares import Account
from recloser.breakers.circuit.alerts.incidents import Alert, alert_id
from recloser.breakers.conversation import context
from recloser.breakers.conversation.attachments import lightened
from recloser.breakers.conversation.compression import Compressions, reserved_tokens, room_in
from recloser.breakers.conversation.recipes import Recipe, recipe_for, replacing
from recloser.breakers.conversation.tokens import estimate_tokens
from recloser.breakers.limits.sharing import Pool
from recloser.breakers.scorecard.counting import Yield, is_trouble, memory_ids
from recloser.breakers.scorecard.state import DegradedTask
from recloser.breakers.task.action_log import ActionLog, ActionResult
from recloser.breakers.task.degradation import Level, Score, next_change, score
from recloser.breakers.task.loops import Loop, Mileage, OnLoop
from recloser.breakers.task.records import CallRecord, TaskRecord
from recloser.breakers.task.trails import Trails
from recloser.temporal.events import WorkflowEvent
from recloser.workflows.run.line import WaitingLine
from recloser.workflows.run.run import Run
from recloser.workflows.run.throttle import MEASURED_CHARACTERS
from recloser.workflows.task.loop_watch import LoopWatch

# Takes older turns and the room that they had; gives their summary, or None.
Summarizer = Callable[[Sequence[Any], int], Awaitable[str | None]]


class TaskState(Frozen):
    """A task as it crosses continue-as-new."""

    version: int = 1
    ledger: Ledger
    track: ActionLog
    harvest: Yield = Yield()
    compressions: Compressions = Compressions()
    recipes: tuple[Recipe, ...] = ()
    warned: tuple[str, ...] = ()
    context_fill: float | None = None
    degraded_at: float | None = None
    degraded_why: str = ""
    pool: Pool | None = None
    trails: Trails = Trails()
    loops: tuple[Loop, ...] = ()
    # Set while the last of `loops` is under way.
    loop_began: Mileage | None = None


class TaskTracker:
    def __init__(
        self,
        run: Run,
        state: TaskState,
        parent: "TaskTracker | None",
        summarizer: Summarizer | None,
        alert_below: float | None,
        on_loop: OnLoop,
    ) -> None:
        self._run, self.state, self.account = run, state, Account(state.ledger)
        self.line = WaitingLine(run.throttle)
        run.recipes = (*(each for each in state.recipes if each not in run.recipes), *run.recipes)
        self.chain: tuple[TaskTracker, ...] = (self, *(parent.chain if parent else ()))
        self._summarizer: Summarizer | None = summarizer or (parent._summarizer if parent else None)
        self._alert_below = alert_below
        self._watching: asyncio.Task[None] | None = None
        self._ended: float | None = None
        self.loop_watch = LoopWatch(run, self, on_loop)

    @property
    def root(self) -> "TaskTracker":
        """Nested tasks are one piece of work to the scorecard."""
        return self.chain[-1]

    @property
    def ledger(self) -> Ledger:
        return self.account.whole

    @property
    def pool(self) -> Pool | None:
        return self.state.pool and self.state.pool.but(budget=self.account.ledger.budget)

    @property
    def score(self) -> Score:
        return score(self.state.track, self._ended or workflow.time())

    @property
    def spent(self) -> Spent:
        return self.ledger.spent_by(self._ended or workflow.time())

    def record(self) -> TaskRecord:
        return TaskRecord(
            budget=self.ledger.budget,
            spent=self.spent,
            held=self.ledger.held,
            score=self.score,
            context_fill=self.state.context_fill,
            degraded_at=self.state.degraded_at,
            degraded_why=self.state.degraded_why,
            loops=self.state.loops,
        )

    @property
    def stopped(self) -> str | None:
        return self.loop_watch.stopped

    def go_on(self) -> None:
        self.loop_watch.forgive()
        self._run.call_log.task_changed(self.record())
        self._run.parked_calls.retry("tool_loop")

    def read(self, guard: str, argument: Any) -> Callable[[Any], None] | None:
        self._choose_rules()
        return self.loop_watch.read(guard, argument) if self.state.track.rules > 1 else None

    def take_nudge(self) -> str | None:
        return self.loop_watch.take_nudge()

    def adopt_rules(self) -> None:
        """For whatever no old history can hold."""
        for tracker in self.chain:
            tracker.state = tracker.state.but(track=tracker.state.track.but(rules=RULES))

    def _choose_rules(self) -> None:
        """The run's first plan tells the edition. With none, a patch does once it matters."""
        track, recorded = self.state.track, self._run.plans.rules
        if track.rules > 1 or recorded == 1:
            return
        if recorded is None:
            # Under the first rules, their sums depend on the version of Python.
            has_sums = bool(track.qualities) or len(track.components) > 2
            newer = score(track.but(rules=RULES), workflow.time())
            matters = has_sums or newer.value != self.score.value
            if not (matters and workflow.patched(names.SCORE_PATCH)):
                return
        self.adopt_rules()

    def track(self, change: Callable[[ActionLog], ActionLog]) -> None:
        """Whatever happens in a task happens in those around it too."""
        for tracker in self.chain:
            tracker.state = tracker.state.but(track=change(tracker.state.track))
            tracker.review()

    def count(self, name: str, amount: float = 1.0, guard: str = names.TASKS) -> None:
        self.tally(lambda tally: tally.counting(guard, name, amount))

    def tally(self, change: Callable[[Yield], Yield]) -> None:
        self.root.state = self.root.state.but(harvest=change(self.root.state.harvest))

    def used(self, ids: Sequence[str]) -> None:
        if any(id in self.root.state.harvest.memories for id in ids):
            self.tally(lambda tally: tally.used(ids))
            self.track(ActionLog.used_memory)

    def called(self, call: CallRecord, role: str | None, value: Any) -> None:
        root, now = self.root, workflow.time()
        self.tally(lambda tally: tally.called(call.guard, gated=call.was_gated))
        found = memory_ids(value) if role == "recall" else []
        if found and not call.was_gated:
            self.tally(lambda tally: tally.recalled(call.guard, found))
        elif role is None:
            self.used(root.state.harvest.cited_in(value))
        is_error = is_trouble(call, role)
        for tracker in self.chain if is_error else ():
            tracker._degrade(f"{call.guard}: {call.reason}")
        result: ActionResult = "blocked" if not call.source else "warning" if is_error else "ok"
        invalid = any(receipt.reason == "schema_invalid" for receipt in call.receipts)

        def acted(track: ActionLog) -> ActionLog:
            track = track.acted(call.guard, now, result=result, invalid=invalid)
            return track.recalled() if found else track

        self.track(acted)

    async def fitted(
        self, messages: Sequence[Any], route: RoutePlan, size: int, rules: int
    ) -> tuple[Sequence[Any], int]:
        fit = self._fitted_by_recipe if rules > 1 else self._fitted_by_copy
        sent, tokens = await fit(list(messages), room_in(route, size))
        fill = round((tokens + reserved_tokens(route, size)) / size, 3)
        for tracker in self.chain:
            tracker.state = tracker.state.but(context_fill=fill)
        return sent, tokens

    async def _fitted_by_recipe(self, messages: list[Any], room: int) -> tuple[list[Any], int]:
        run, light = self._run, [lightened(message) for message in messages]
        recipe = recipe_for(run.recipes, messages, room)
        before = recipe.applied(light)
        run.throttle.take(sum(len(context.text_of(each)) for each in before) / MEASURED_CHARACTERS)
        tokens = estimate_tokens(before)
        if tokens > room and (split := context.split(before, room)) is not None:
            sent = await self._joined(before, split, room)
            outdated, recipe = recipe, recipe.then(messages, before, split, sent)
            run.recipes, tokens = replacing(run.recipes, outdated, recipe), estimate_tokens(sent)
            self.root.state = self.root.state.but(compressions=Compressions())
            await run.throttle.room()  # many summaries may come in one workflow task
        return recipe.applied(messages), tokens

    async def _fitted_by_copy(self, messages: list[Any], room: int) -> tuple[list[Any], int]:
        sent = before = self.root.state.compressions.applied(messages, room)
        if (split := context.split(before, room, keep_rules=False)) is not None:
            sent = await self._joined(before, split, room)
        if sent != before:
            compressions = self.root.state.compressions.adding(messages, room, sent)
            self.root.state = self.root.state.but(compressions=compressions)
        return sent, estimate_tokens(sent)

    async def _joined(self, before: list[Any], split: context.Split, room: int) -> list[Any]:
        summary = None
        if split.older and self._summarizer is not None:
            summary = await self._summarizer(split.older, room)
        if (sent := context.join(split, summary, room)) != before:
            self.track(lambda track: track.compacted(workflow.time(), summary=bool(summary)))
        return sent

    def review(self) -> None:
        """Warn once of each new trouble, and watch for fade while the task is idle."""
        self._choose_rules()
        self.loop_watch.book()
        current = self.score
        troubles = {each.key: each.message for each in current.warnings}
        if current.level >= Level.HIGH:
            reasons = "; ".join(current.reasons[:3])
            troubles["high"] = f"Degradation is {current.level}: {reasons}. {current.advice}"
            self._degrade(f"score: {current.reasons[0] if current.reasons else current.level}")
            self._run.call_log.degraded(None, "degradation_high")
        quality, threshold = current.quality, self._alert_below
        if quality is not None and threshold is not None and quality < threshold:
            troubles["poor"] = f"Quality is {quality:.2f}, below {threshold}"
        new = {key: words for key, words in troubles.items() if key not in self.state.warned}
        if new:
            self.state = self.state.but(warned=(*self.state.warned, *new))
            self._run.call_log.task_changed(self.record())
        for key, words in new.items():
            workflow.logger.warning(
                "Task %s: %s", brief(workflow.info().workflow_id), brief(words, 600)
            )
            if key == "poor":
                self._alert(words, "low_quality", "poor")
            if key == "loop" and self is self.root:
                self._alert_of_loop(words)
        if self._watching is None and self._ended is None and self.state.track.components:
            self._watching = asyncio.create_task(self._watch_for_fade())

    def report(self) -> None:
        """Send the scorecard what has been counted so far."""
        if self is self.root:
            for guard, counts in self.state.harvest.unreported.items():
                let_through, refused = self.state.harvest.apart(guard, counts)
                self._run.tell(WorkflowEvent(guard, let_through))
                self._run.tell(WorkflowEvent(guard, refused, gated=True))
            self.tally(lambda tally: tally.but(unreported={}))

    def end(self) -> None:
        self._ended = workflow.time()
        if self._watching is not None:
            self._watching.cancel()
        if self.state.degraded_at is not None or self.state.warned:
            self._run.call_log.task_changed(self.record())
        self.report()

    def _degrade(self, why: str) -> None:
        if self.state.degraded_at is not None:
            return
        now, why = workflow.time(), brief(why, 200)
        self.state = self.state.but(degraded_at=now, degraded_why=why)
        if self is self.root:
            self.count("degraded_tasks")
            task = DegradedTask(workflow_id=workflow.info().workflow_id, at=now, why=why)
            self._run.tell(WorkflowEvent(names.TASKS, degraded_tasks=(task,)))

    def _alert_of_loop(self, words: str) -> None:
        if any(task.stopped for task in self._run.tasks):
            words += ". It is stopped until recloser go-on"
        self._alert(f"It is in a loop: {words}", "tool_loop", self.state.loops[-1].began_at)

    def _alert(self, words: str, reason: str, occasion: object) -> None:
        now, name = workflow.time(), brief(workflow.info().workflow_id)
        alert = Alert(
            id=alert_id(name, self.state.track.began, occasion),
            kind="task",
            name=name,
            guard=names.TASKS,
            at=now,
            reason=reason,
            text=f"Task {name}: {words}.",
        )
        self._run.tell(WorkflowEvent(names.TASKS, alerts=(alert,)))

    async def _watch_for_fade(self) -> None:
        # Using a component only postpones its fade, so a timer is never too late.
        while (due := next_change(self.state.track, workflow.time())) is not None:
            await workflow.sleep(max(1.0, due - workflow.time()), summary="Check for fade")
            self.review()
        self._watching = None
