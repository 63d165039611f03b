"""The attempts that the server handed to workers, read from a task's history."""

import json
from datetime import UTC

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHistory

from benchmarks.chaos.record import Attempt
from recloser.breakers.base.names import TAG


def attempts_in(history: WorkflowHistory) -> list[Attempt]:
    """Those of guards. One that a worker refused is left out: it can have made no request."""
    routes: dict[int, str] = {}
    starts: dict[int, float] = {}
    for event in history.events:
        if event.HasField("activity_task_scheduled_event_attributes"):
            if tag := event.activity_task_scheduled_event_attributes.header.fields.get(TAG):
                routes[event.event_id] = json.loads(tag.data)["route"]
        elif event.HasField("activity_task_started_event_attributes"):
            scheduled = event.activity_task_started_event_attributes.scheduled_event_id
            starts[scheduled] = event.event_time.ToDatetime(UTC).timestamp()
        elif event.HasField("activity_task_failed_event_attributes"):
            scheduled = event.activity_task_failed_event_attributes.scheduled_event_id
            if scheduled in routes and _is_refusal(event):
                del routes[scheduled]
    return [
        Attempt(at, routes[id], history.workflow_id) for id, at in starts.items() if id in routes
    ]


def _is_refusal(event: HistoryEvent) -> bool:
    failure = event.activity_task_failed_event_attributes.failure
    details = failure.application_failure_info.details.payloads
    return bool(details) and json.loads(details[0].data)["fault"]["outcome"] == "refused"
