"""The daily report on a Temporal server: compiled, sent, and scheduled."""

import contextlib
import datetime
import time
import uuid
from dataclasses import replace
from typing import Any

from temporalio import activity
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleCalendarSpec,
    SchedulePolicy,
    ScheduleRange,
    ScheduleSpec,
    ScheduleUpdate,
    WorkflowHandle,
)
from temporalio.service import RPCError, RPCStatusCode

from recloser.breakers.base import names
from recloser.breakers.scorecard.report import DailyReport, daily_report, trend_start
from recloser.breakers.views.sections import report_markdown
from recloser.client import Breakers
from recloser.client.asking import read_counts
from recloser.temporal.services import own

__all__ = ["compile_report", "schedule_report", "send_report", "unschedule_report"]

DEFAULT_TIME = datetime.time(8)

# A report that cannot be sent gives way to the next day's.
GIVE_UP = datetime.timedelta(hours=23)
_SENT_ROWS = 20
_SENT_CHARACTERS = 40_000


async def compile_report(client: Client) -> DailyReport:
    """The report on the last 24 hours. This needs a worker."""
    now = time.time()
    hourlies = await read_counts(client, trend_start(now))
    return daily_report(hourlies, await Breakers(client).status(), now)


@activity.defn(name=names.COMPILE_ACTIVITY)
async def compile_for_sending() -> str:
    report = await compile_report(activity.client())
    # Fewer rows rather than a cut, which could fall inside the escapes of outside text.
    for rows in range(_SENT_ROWS, 0, -1):
        if len(text := report_markdown(report, rows)) <= _SENT_CHARACTERS:
            break
    return text


async def send_report(client: Client) -> WorkflowHandle[Any, str]:
    """Have a worker send the report now. The workflow's result is the Markdown that it sent."""
    return await client.start_workflow(
        names.REPORT_WORKFLOW,
        id=f"report-{uuid.uuid4().hex[:16]}",
        task_queue=own(client, names.CONTROL_QUEUE),
        execution_timeout=GIVE_UP,
        result_type=str,
    )


def daily_action(client: Client) -> ScheduleActionStartWorkflow:
    return ScheduleActionStartWorkflow(
        names.REPORT_WORKFLOW,
        id=own(client, "report"),
        task_queue=own(client, names.CONTROL_QUEUE),
        execution_timeout=GIVE_UP,
    )


async def schedule_report(client: Client, at: datetime.time | None = None) -> bool:
    """Send the report every day at this time (UTC); return whether the Schedule is new.

    Without `at`, a Schedule that exists keeps its time, and a new one takes 08:00.
    """
    id, when = own(client, names.REPORT_SCHEDULE), at or DEFAULT_TIME
    daily = ScheduleCalendarSpec(
        hour=[ScheduleRange(when.hour)], minute=[ScheduleRange(when.minute)]
    )
    spec, policy = ScheduleSpec(calendars=[daily]), SchedulePolicy(catchup_window=GIVE_UP)
    with contextlib.suppress(ScheduleAlreadyRunningError):
        await client.create_schedule(id, Schedule(daily_action(client), spec, policy))
        return True
    if at is not None:
        await client.get_schedule_handle(id).update(
            lambda found: ScheduleUpdate(replace(found.description.schedule, spec=spec))
        )
    return False


async def unschedule_report(client: Client) -> None:
    try:
        await client.get_schedule_handle(own(client, names.REPORT_SCHEDULE)).delete()
    except RPCError as error:
        if error.status is not RPCStatusCode.NOT_FOUND:
            raise
