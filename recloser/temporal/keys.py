"""Reading the keys that a route's breaker counts. No memo could hold them, but its history does."""

import contextlib
import re
import time
from collections import Counter

from temporalio.client import Client
from temporalio.converter import WorkflowSerializationContext
from temporalio.service import RPCError, RPCStatusCode

from recloser.breakers.base import names
from recloser.breakers.circuit.keys import with_successes
from recloser.breakers.circuit.outages import Totals
from recloser.breakers.circuit.state import BreakerBatch, BreakerState
from recloser.breakers.circuit.status import Identity, Status
from recloser.temporal.memos import read_status
from recloser.temporal.services import workflow_for


async def read_keys(client: Client, route: Status) -> dict[str, Status]:
    """By their breakers' names, as if none had a workflow. This needs no worker."""
    identity = Identity.model_validate(route.to_wire())
    keys = (
        Status.of(identity.but(key=key)).but(totals=Totals(ok=ok), shadow=route.shadow)
        for key, ok in (await _successes(client, route.name)).items()
    )
    return {key.name: key for key in keys}


async def with_own_count(client: Client, name: str, own: Status | None) -> Status | None:
    """If `name` is a key's, its status with what its route has counted for it."""
    identity = Identity.named(name)
    if identity is None or identity.key is None:
        return own
    route = await read_status(client, identity.but(key=None).name)
    counted = (await read_keys(client, route)).get(name) if route and route.counted_keys else None
    return together(own, counted) if counted else own


def together(own: Status | None, counted: Status) -> Status:
    return own.but(totals=own.totals.plus(counted.totals)) if own else counted


def may_match_keys(route: str, pattern: str) -> bool:
    literal, *wild = re.split(r"[*?[]", pattern)
    return literal.startswith(f"{route}~") or (bool(wild) and f"{route}~".startswith(literal))


async def _successes(client: Client, route: str) -> dict[str, int]:
    id = workflow_for(client, route)
    try:
        history = await client.get_workflow_handle(id).fetch_history()
    except RPCError as error:
        if error.status is RPCStatusCode.NOT_FOUND:
            return {}
        raise
    context = WorkflowSerializationContext(namespace=client.namespace, workflow_id=id)
    decode, (start, *events) = client.data_converter.with_context(context).decode, history.events
    [first] = await decode(start.workflow_execution_started_event_attributes.input.payloads[:1])
    state = BreakerState.model_validate(first)
    senders, since = dict(state.senders), Counter[str]()
    for signal in (event.workflow_execution_signaled_event_attributes for event in events):
        if signal.signal_name == names.MESSAGE_SIGNAL:
            with contextlib.suppress(Exception):  # anyone can send any signal
                name, payload = await decode(signal.input.payloads)
                batch = BreakerBatch.model_validate(payload)
                if name == names.BATCH_SIGNAL and batch.number > senders.get(batch.sender, -1):
                    senders[batch.sender] = batch.number
                    since.update(batch.keys)
    return {key: ok for key, (ok, _) in with_successes(state.keys, since, time.time()).items()}
