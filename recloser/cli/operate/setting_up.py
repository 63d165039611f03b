"""`recloser setup`. It does each step that it may, and gives the commands for the rest."""

import datetime
import json
import shlex
from collections.abc import Mapping

from temporalio.client import Client
from temporalio.service import RPCError

from recloser.breakers.base import names
from recloser.breakers.base.text import brief
from recloser.cli.errors import CommandError
from recloser.cli.output import print_json, say
from recloser.cli.running import breakers
from recloser.reporting import (
    DEFAULT_TIME,
    GIVE_UP,
    daily_action,
    schedule_report,
    unschedule_report,
)
from recloser.temporal.attributes import add_attributes, missing_attributes
from recloser.temporal.services import own

_CLOUD = (".tmprl.cloud", ".api.temporal.io")


async def setup(report_at: datetime.time | None, no_report: bool, as_json: bool) -> int:
    if no_report and report_at is not None:
        raise CommandError("give --report-at or --no-report, not both")
    added: list[str] = []
    done: list[str] = []
    left: list[dict[str, str]] = []

    def leave(step: str, error: RPCError, command: str) -> None:
        left.append({"step": step, "cause": brief(error.message), "command": command})

    async with breakers() as fleet:
        client = fleet.client
        for group in await missing_attributes(client):
            try:
                await add_attributes(client, group)
                added += group
            except RPCError as error:
                leave(f"register {', '.join(group)}", error, attribute_command(client, group))
        if added or not left:
            done.append(
                f"Registered {', '.join(added)}."
                if added
                else "The search attributes are registered."
            )
        schedule, is_scheduled = own(client, names.REPORT_SCHEDULE), False
        try:
            await (unschedule_report(client) if no_report else schedule_report(client, report_at))
            is_scheduled = not no_report
            done.append("No report is scheduled." if no_report else f"{schedule} is scheduled.")
        except RPCError as error:
            at = None if no_report else report_at or DEFAULT_TIME
            leave(f"{'schedule' if at else 'stop'} the report", error, schedule_command(client, at))
    if as_json:
        answer = {"search_attributes": added, "schedule": schedule if is_scheduled else None}
        print_json(answer | ({"left": left} if left else {}))
    else:
        for line in done:
            say(line)
        for each in left:
            say(f"Cannot {each['step']}: {each['cause']}")
            say("With the right to do so, and a free slot if it needs one, run:")
            say(f"  {each['command']}")
    return 1 if left else 0


def attribute_command(client: Client, attributes: Mapping[str, str]) -> str:
    host = client.service_client.config.target_host.rpartition(":")[0]
    if host.endswith(_CLOUD):
        words = ["tcld", "namespace", "search-attributes", "add"]
        each = [("--search-attribute", f"{name}={kind}") for name, kind in attributes.items()]
        options = [word for pair in each for word in pair]
    else:
        words = ["temporal", "operator", "search-attribute", "create"]
        options = [w for name, kind in attributes.items() for w in ("--name", name, "--type", kind)]
    return shlex.join([*words, "--namespace", client.namespace, *options])


def schedule_command(client: Client, at: datetime.time | None) -> str:
    """It creates the report's Schedule, or with no time deletes it."""
    options = {"namespace": client.namespace, "schedule-id": own(client, names.REPORT_SCHEDULE)}
    if at is not None:
        action, give_up = daily_action(client), f"{GIVE_UP.total_seconds():.0f}s"
        options |= {
            "calendar": json.dumps({"hour": str(at.hour), "minute": str(at.minute)}),
            "type": action.workflow,
            "workflow-id": action.id,
            "task-queue": action.task_queue,
            "execution-timeout": give_up,
            "catchup-window": give_up,
        }
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    return shlex.join(["temporal", "schedule", "create" if at else "delete", *words])
