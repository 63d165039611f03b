"""The workflow that keeps one guard's hourly counts, and its gate."""

from typing import Any

from temporalio import workflow

from recloser.breakers import names
from recloser.breakers.cards import ScorecardBatch, ScorecardBook
from recloser.breakers.metrics import DAY, read_all
from recloser.workflows.keeper import Keeper, parsed


@workflow.defn(name=names.SCORECARD_WORKFLOW, sandboxed=False)
class ScorecardWorkflow(Keeper[ScorecardBook]):
    @workflow.init
    def __init__(self, book: dict[str, Any]) -> None:
        super().__init__(ScorecardBook.model_validate(book))

    @workflow.run
    async def run(self, book: dict[str, Any]) -> None:
        await self.keep()

    @workflow.signal(name=names.BATCH_SIGNAL, description="Sent by recloser itself")
    def take_batch(self, *payloads: Any) -> None:
        if batch := parsed(ScorecardBatch, payloads):
            self.write(self.book.take(batch, workflow.time()))

    @workflow.query(name=names.CARD_QUERY, description="Hourly counts, since a Unix time")
    def card(self, since: float = 0.0) -> dict[str, Any]:
        return self.book.card(since).to_wire()

    @property
    def is_listed(self) -> bool:
        return self.book.has_gate or bool(self.book.gate.changes)

    def act(self, now: float) -> None:
        if workflow.unsafe.is_replaying():
            return
        book = self.book
        meter = workflow.metric_meter().with_additional_attributes({"guard": book.identity.guard})
        metrics = meter.create_gauge_float("recloser_scorecard", "Over the last 24 hours")
        parts = meter.create_gauge_float("recloser_scorecard_counts", "To be summed for the fleet")
        counts = book.card(now - DAY).between(now - DAY, now)
        for name, reading in read_all(counts, book.critical).items():
            if reading.value is not None:
                metrics.set(reading.value, {"metric": name})
        for name, count in counts.items():
            parts.set(float(count), {"count": name})
