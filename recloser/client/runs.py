"""Reads the parked calls of users' workflows, and sends those workflows orders."""

import uuid
from typing import Any

from temporalio.client import Client, WorkflowExecution

from recloser.breakers.base import names
from recloser.breakers.task.records import LISTED_PARKED, Effect, ParkedCall, RunStatus
from recloser.client.asking import ask, send_signal
from recloser.temporal.services import service_of


async def parked_in(client: Client, execution: WorkflowExecution) -> list[ParkedCall]:
    try:
        calls = await execution.memo_value(names.PARKED_MEMO, None) or ()
    except Exception:  # it has another codec, and so is another service's
        return []
    if len(calls) >= LISTED_PARKED and (live := await ask(client, execution.id, names.RUN_QUERY)):
        calls = live["parked"]
    parked = map(ParkedCall.model_validate, calls)
    return [call for call in parked if call.service == service_of(client)]


async def tell_run(
    client: Client, workflow_id: str, signal: str, orders: list[dict[str, Any]]
) -> list[Effect]:
    """Send a user's workflow some orders, then ask once what came of them."""
    effects: dict[str, Effect] = {}
    for fields in orders:
        id = uuid.uuid4().hex
        if await send_signal(client, workflow_id, signal, fields | {"id": id}):
            effects[id] = Effect.unconfirmed(workflow_id)
    answer = await ask(client, workflow_id, names.RUN_QUERY) if effects else None
    for each in RunStatus.model_validate(answer or {}).orders:
        if each.order in effects:
            effects[each.order] = Effect(
                name=workflow_id, took_effect=each.took_effect, message=each.message
            )
    too_late = Effect(name=workflow_id, took_effect=False, message="the workflow has ended")
    return [*effects.values(), *[too_late] * (len(orders) - len(effects))]
