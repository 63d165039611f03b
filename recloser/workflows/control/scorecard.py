"""The workflow that keeps one guard's hourly counts, its gate, and the watch on its fallbacks."""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from recloser.breakers.base import names
from recloser.breakers.scorecard.metrics import DAY, read_all
from recloser.breakers.scorecard.state import ScorecardBatch, ScorecardState
from recloser.workflows.control.base import INTERNAL, ControlWorkflow, parsed


@workflow.defn(name=names.SCORECARD_WORKFLOW, sandboxed=False)
class ScorecardWorkflow(ControlWorkflow[ScorecardState]):
    @workflow.init
    def __init__(self, state: dict[str, Any], *marks: Any) -> None:
        super().__init__(ScorecardState.model_validate(state), marks)
        self._is_asking = False

    @workflow.run
    async def run(self, state: dict[str, Any], *marks: Any) -> None:
        await self.serve()

    @workflow.signal(name=names.BATCH_SIGNAL, description=INTERNAL)
    def take_batch(self, *payloads: Any) -> None:
        if batch := parsed(ScorecardBatch, payloads):
            self.write(self.state.take(batch, workflow.time()))

    @workflow.query(name=names.COUNTS_QUERY, description="Hourly counts, since a Unix time")
    def hourly(self, since: float = 0.0) -> dict[str, Any]:
        return self.state.hourly(since).to_wire()

    @property
    def is_listed(self) -> bool:
        return self.state.has_gate or bool(self.state.gate.changes) or self.state.was_shown

    def act(self, now: float) -> None:
        if self.state.watch.doubted is not None and not self._is_asking:
            self._is_asking = True
            self.start_job(self._tell_outage(self.state.watch.doubted.began))
        if not workflow.unsafe.is_replaying():
            self._export(now)

    async def _tell_outage(self, since: float) -> None:
        try:
            announced = await workflow.execute_activity(
                names.ANNOUNCED_ACTIVITY,
                args=[self.state.watch.breakers(self.state.identity.guard), since],
                summary="Has a breaker told of this outage?",
                start_to_close_timeout=timedelta(seconds=8),
                retry_policy=RetryPolicy(maximum_attempts=2),
            )
        except ActivityError:
            announced = []  # better twice than never
        self._is_asking = False
        self.write(self.state.telling(announced, since, workflow.time()))

    def _export(self, now: float) -> None:
        state = self.state
        meter = workflow.metric_meter().with_additional_attributes({"guard": state.identity.guard})
        metrics = meter.create_gauge_float("recloser_scorecard", "Over the last 24 hours")
        parts = meter.create_gauge_float("recloser_scorecard_counts", "To be summed for the fleet")
        hourly = state.hourly(now - DAY)
        counts = hourly.between(now - DAY, now)
        for name, reading in read_all(counts, state.critical, hourly.records_useful).items():
            if reading.value is not None:
                metrics.set(reading.value, {"metric": name})
        for name, count in counts.items():
            parts.set(float(count), {"count": name})
