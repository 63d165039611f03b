"""Replays histories, and checks more than Temporal does.

Temporal compares only the kinds and ids of commands. A call that waited for another time, sent
another request or gave another answer would pass, so this compares what the commands carry too.
"""

import json
import sys
from collections import defaultdict

import pytest
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from recloser import RecloserPlugin
from tests.compatibility import app
from tests.compatibility.paths import guards
from tests.compatibility.paths.workflows import Script

GUARDS = {each.name: each for each in app.GUARDS} | guards.GUARDS
# Sentences for people may be reworded, and a receipt's digests cover its sentences.
PROSE = {"message", "evidence", "advice", "reasons", "degraded_why", "digest", "previous"}
# The state of the other workflows is recloser's own, and may be migrated.
CALLERS = {"recloser.call", "Agent", "Script"}
# In milliseconds. From Python 3.12 on, the SDK rounds the time-out of a wait.
ROUNDING = 1 if sys.version_info >= (3, 12) else 0
# Importing it afresh for each of hundreds of histories would cost more than replaying them.
SHARED = SandboxRestrictions.default.with_passthrough_modules(Script.__module__)


def type_of(history):
    return history.events[0].workflow_execution_started_event_attributes.workflow_type.name


def differences(old, new, free=frozenset(), at=""):
    """Where `new` lacks or alters something of `old`. It may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() - free):
            yield from differences(old[key], new.get(key, "missing"), free, f"{at}/{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for place, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, free, f"{at}/{place}")
    elif old != new:
        yield f"{at}: {old!r:.200} became {new!r:.200}"


async def replay(histories):
    """What the workflows now do differently. Other commands raise NondeterminismError."""
    commands = defaultdict(list)

    async def one_by_one():
        for history in histories:
            yield history

    await Replayer(
        workflows=[
            each for each in (app.Agent, Script) if each.__name__ in map(type_of, histories)
        ],
        plugins=[RecloserPlugin(GUARDS.values(), **guards.COVERS)],
        workflow_runner=_watched(SandboxedWorkflowRunner, commands)(restrictions=SHARED),
        unsandboxed_workflow_runner=_watched(UnsandboxedWorkflowRunner, commands)(),
    ).replay_workflows(one_by_one())

    found = []
    for history in histories:
        old, new = _recorded(history.events), _issued(commands[history.run_id])
        if type_of(history) not in CALLERS:
            old = {"timers": old["timers"]}
        found += differences(old, new, PROSE, history.workflow_id)
    return found


def _watched(runner, commands):
    class Watched(runner):
        def create_instance(self, details):
            instance = super().create_instance(details)
            activate = instance.activate

            def watching(activation):
                completion = activate(activation)
                if not any(job.HasField("remove_from_cache") for job in activation.jobs):
                    commands[activation.run_id] += completion.successful.commands
                return completion

            instance.activate = watching
            return instance

    return Watched


def _recorded(events):
    did = {"timers": {}, "activities": {}, "memos": []}
    for event in events:
        kind = event.WhichOneof("attributes")
        of = getattr(event, kind)
        match kind.removesuffix("_event_attributes"):
            case "timer_started":
                took = of.start_to_fire_timeout.ToMilliseconds()
                did["timers"][of.timer_id] = pytest.approx(took, abs=ROUNDING)
            case "activity_task_scheduled":
                did["activities"][of.activity_id] = _data([*of.input.payloads, of.header.fields])
            case "workflow_properties_modified":
                did["memos"].append(_data(of.upserted_memo.fields))
            case "workflow_execution_completed":
                did["result"] = _data(of.result.payloads[0])
            case "workflow_execution_failed":
                did["failure"] = _failure(of.failure)
            case "workflow_execution_continued_as_new":
                did["carried"] = _data(list(of.input.payloads))
    return did


def _issued(commands):
    did = {"timers": {}, "activities": {}, "memos": []}
    for command in commands:
        kind = command.WhichOneof("variant")
        of = getattr(command, kind)
        match kind:
            case "start_timer":
                did["timers"][str(of.seq)] = of.start_to_fire_timeout.ToMilliseconds()
            case "schedule_activity":
                did["activities"][of.activity_id] = _data([*of.arguments, of.headers])
            case "modify_workflow_properties":
                did["memos"].append(_data(of.upserted_memo.fields))
            case "complete_workflow_execution":
                did["result"] = _data(of.result)
            case "fail_workflow_execution":
                did["failure"] = _failure(of.failure)
            case "continue_as_new_workflow_execution":
                did["carried"] = _data(list(of.arguments))
    return did


def _failure(failure):
    info = failure.application_failure_info
    return {"type": info.type, "details": _data(list(info.details.payloads))}


def _data(payloads):
    """The JSON in a payload, or in a list or a map of them."""
    if isinstance(payloads, list):
        return list(map(_data, payloads))
    if hasattr(payloads, "items"):
        return {key: _data(each) for key, each in payloads.items()}
    return json.loads(payloads.data or "null")
