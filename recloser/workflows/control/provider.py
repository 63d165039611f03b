"""The workflow that sums up one provider, and passes orders on to all its routes."""

from typing import Any

from temporalio import workflow

from recloser.breakers.base import names
from recloser.breakers.circuit.providers.letters import Report
from recloser.breakers.circuit.providers.provider import ProviderBatch, ProviderState
from recloser.workflows.control.base import INTERNAL, ControlWorkflow, parsed


@workflow.defn(name=names.PROVIDER_WORKFLOW, sandboxed=False)
class ProviderWorkflow(ControlWorkflow[ProviderState]):
    @workflow.init
    def __init__(self, state: dict[str, Any], *marks: Any) -> None:
        super().__init__(ProviderState.model_validate(state), marks)

    @workflow.run
    async def run(self, state: dict[str, Any], *marks: Any) -> None:
        await self.serve()

    @workflow.signal(name=names.BATCH_SIGNAL, description=INTERNAL)
    def take_batch(self, *payloads: Any) -> None:
        if batch := parsed(ProviderBatch, payloads):
            self.write(self.state.take(batch, workflow.time()))

    @workflow.signal(name=names.REPORT_SIGNAL, description=INTERNAL)
    def hear(self, *payloads: Any) -> None:
        if report := parsed(Report, payloads):
            self.write(self.state.hear(report, workflow.time()))
