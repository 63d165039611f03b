"""A call as a workflow of its own: both ends of `guard.execute`."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RawValue, VersioningBehavior
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import DefaultPayloadConverter
from temporalio.exceptions import ApplicationError

from recloser.activities.wire import LARGEST_PAYLOAD, json_payload, misuse, restored_for
from recloser.breakers import names
from recloser.breakers.hints import described
from recloser.breakers.receipts import Receipt, Result
from recloser.breakers.spec import GuardSpec
from recloser.breakers.text import markdown
from recloser.workflows.answering import Unrecovered
from recloser.workflows.caller import too_large
from recloser.workflows.run import Run


@workflow.defn(name=names.CALL_WORKFLOW, sandboxed=False)
class CallWorkflow:
    @workflow.run
    async def run(self, call: Any, *args: Any) -> RawValue:
        if not isinstance(call, dict) or not isinstance(name := call.get("guard"), str):
            raise misuse(f'{names.CALL_WORKFLOW} takes {{"guard": name}}, then the arguments')
        run, key = Run.current("guard.execute"), call.get("key")
        if name not in run.host.guards:
            # The worker's refusal goes into the history, so that the workflow replays.
            await run.plan(name, key)
            raise RuntimeError(f"replaying this call needs guard {name!r} in RecloserPlugin")
        spec, guard_run = run.host.guards[name]
        result = await guard_run(*restored_for(spec, args), key=key)
        try:
            payload = json_payload(result.model_dump_json(by_alias=True))
        except ValueError as error:
            raise misuse(f"guard {name!r}: its answer is not JSON: {described(error)}") from None
        if payload.ByteSize() > LARGEST_PAYLOAD and not run.host.has_external_storage:
            raise misuse(too_large(name, "the result", payload.ByteSize(), LARGEST_PAYLOAD))
        return RawValue(payload)


@workflow.defn(
    name=names.CALL_WORKFLOW, sandboxed=False, versioning_behavior=VersioningBehavior.AUTO_UPGRADE
)
class VersionedCallWorkflow(CallWorkflow):
    """A worker that uses deployment versions needs every workflow to say how it upgrades."""

    @workflow.run
    async def run(self, call: Any, *args: Any) -> RawValue:
        return await super().run(call, *args)


async def execute_call(
    client: Client, spec: GuardSpec, args: Sequence[Any], task_queue: str, key: str | None, id: str
) -> Result[Any]:
    try:
        raw = await client.execute_workflow(
            names.CALL_WORKFLOW,
            args=[{"version": 1, "guard": spec.name, "key": key}, *_packed(client, spec, args)],
            id=id,
            task_queue=task_queue,
            result_type=RawValue,
            static_summary=markdown(spec.name),
        )
    except WorkflowFailureError as failure:
        cause = failure.cause
        if isinstance(cause, ApplicationError) and cause.type == "Unrecovered":
            receipts = [Receipt.model_validate(each) for each in cause.details[0]]
            raise Unrecovered(spec.name, receipts) from None
        raise
    data = raw.payload.data
    output = spec.output_of(json.loads(data)["route"])
    try:
        typed: Result[Any] = Result[output].model_validate_json(data)  # type: ignore[valid-type]
    except ValidationError:  # a fallback may answer with another type
        return Result[Any].model_validate_json(data)
    return typed


def _packed(client: Client, spec: GuardSpec, args: Sequence[Any]) -> Sequence[Any]:
    converter = client.data_converter
    # A client that only starts calls need not have the plugin, nor a converter that knows pydantic.
    is_default = converter.payload_converter_class is DefaultPayloadConverter
    payloads = (pydantic_data_converter if is_default else converter).payload_converter.to_payloads(
        args
    )
    size = sum(len(payload.data) for payload in payloads)
    if size > LARGEST_PAYLOAD and not converter.external_storage:
        raise misuse(too_large(spec.name, "the argument", size, LARGEST_PAYLOAD))
    return [RawValue(payload) for payload in payloads] if is_default else args
