"""A task's watch for loops: it reads the tools' uses, and warns, nudges or stops."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from temporalio import workflow

from recloser.breakers.base import names
from recloser.breakers.base.text import brief
from recloser.breakers.task.loops import Circle, Loop, Mileage, OnLoop, ToolUse, digest
from recloser.breakers.task.trails import Sighting, Trails, after_sightings, present_circle
from recloser.temporal.events import WorkflowEvent
from recloser.workflows.run.run import Run

if TYPE_CHECKING:
    from recloser.workflows.task.tracker import TaskTracker

_LOOPS_KEPT = 5


class LoopWatch:
    """Nested tasks share the outermost one's trails, and each has its own `on_loop`."""

    def __init__(self, run: Run, tracker: "TaskTracker", on_loop: OnLoop) -> None:
        self._run, self._tracker, self.on_loop = run, tracker, on_loop
        self._nudge: str | None = None

    @property
    def stopped(self) -> str | None:
        """Why this task makes no more requests."""
        loops = self._tracker.state.loops
        return loops[-1].reason if self.on_loop == "stop" and loops and loops[-1].stopped else None

    def read(self, guard: str, argument: Any) -> Callable[[Any], None]:
        """Read a call's argument. What this returns reads its answer."""
        self._trails, trail, sightings = self._trails.read(guard, argument, self._mileage)
        self._saw(sightings)

        def read_answer(value: Any) -> None:
            self.acted(guard)
            self._trails = self._trails.replied(guard, value, trail)

        return read_answer

    def awaits(self, tool: str) -> bool:
        return self._trails.awaits(tool)

    def acted(self, name: str) -> None:
        """A step or a guard with the name of a tool that the model has just called is that tool."""
        if self.awaits(name):
            self._trails = self._trails.acted(name)

    def tool(self, name: str, ok: bool, args: Any, result: Any) -> None:
        """The task has recorded this use as an action."""
        if result is None and (args is None or self.awaits(name)):
            self._trails = self._trails.acted(name)
            return
        use = ToolUse(name, digest(args), digest(result), not ok, self._mileage)
        self._trails, sighting = self._trails.used(use)
        self._saw([sighting._replace(is_new_action=False)])

    def take_nudge(self) -> str | None:
        nudge, self._nudge = self._nudge, None
        return nudge

    def book(self) -> None:
        """Add what has been spent since the last booking to the loop that is under way."""
        tracker, state = self._tracker, self._tracker.state
        if state.loop_began is None:
            return
        loop, spent = state.loops[-1], self._mileage.since(state.loop_began)
        began = state.loop_began if state.track.loop else None
        tracker.state = state.but(
            loops=(*state.loops[:-1], loop.but(spent=spent)), loop_began=began
        )
        usd = (spent.usd or 0.0) - (loop.spent.usd or 0.0)
        if tracker is tracker.root and spent.attempts > loop.spent.attempts:
            self._tell(loop_usd=max(0.0, usd), loop_tokens=spent.tokens - loop.spent.tokens)

    def forgive(self) -> None:
        """End the loop, and its stop. Another takes as many repeats as the first."""
        tracker = self._tracker
        tracker.state = tracker.state.but(track=tracker.state.track.but(loop=None))
        self.book()
        loops = tuple(loop.but(stopped=False) for loop in tracker.state.loops)
        warned = tuple(key for key in tracker.state.warned if key != "loop")
        tracker.state = tracker.state.but(loops=loops, warned=warned)
        self._trails, self._nudge = self._trails.forgiven(), None

    @property
    def _trails(self) -> Trails:
        return self._tracker.root.state.trails

    @_trails.setter
    def _trails(self, trails: Trails) -> None:
        root = self._tracker.root
        root.state = root.state.but(trails=trails)

    @property
    def _mileage(self) -> Mileage:
        spent = self._tracker.root.account.ledger.spent
        return Mileage(workflow.time(), spent.usd, spent.tokens, spent.attempts)

    def _saw(self, sightings: Sequence[Sighting]) -> None:
        if not sightings:
            return
        if circle := present_circle(sightings):
            for tracker in self._tracker.chain:
                tracker.loop_watch._noticed(circle)
        self._tracker.track(lambda track: after_sightings(track, sightings))

    def _noticed(self, circle: Circle) -> None:
        tracker, began = self._tracker, circle.began.mileage
        if self.stopped:
            return
        if tracker.state.track.loop is None:
            is_nudged = self.on_loop == "nudge"
            self._nudge = circle.nudge if is_nudged else None
            loop = Loop(
                tools=circle.tools, reason=circle.reason, began_at=began.at, nudged=is_nudged
            )
            loops = (*tracker.state.loops, loop)[-_LOOPS_KEPT:]
            tracker.state = tracker.state.but(loops=loops, loop_began=began)
            if tracker is tracker.root:
                self._tell(loops=1)
        *earlier, loop = tracker.state.loops
        stops = self.on_loop == "stop" and circle.is_sure
        loop = loop.but(tools=circle.tools, reason=circle.reason, stopped=stops)
        tracker.state = tracker.state.but(loops=(*earlier, loop))

    def _tell(self, **counts: float) -> None:
        """At once, since a task in a loop may never end and report."""
        self._run.tell(WorkflowEvent(names.TASKS, counts))


def go_on_handler(run: Run) -> Callable[..., None]:
    def go_on(*payloads: Any) -> None:
        fields = payloads[0] if payloads and isinstance(payloads[0], dict) else {}
        stopped = [task for task in run.tasks if task.stopped]
        for task in stopped:
            task.go_on()
        message = "The task goes on" if stopped else "No running task is stopped for a loop"
        run.call_log.acknowledge(brief(fields.get("id", ""), 40), bool(stopped), message)

    return go_on
