"""What released versions stored must open whole. If this fails, mend the code, not the fixture."""

import base64
import copy
import gzip
import json
from functools import cache

import pytest
from pydantic import BaseModel
from temporalio import workflow
from temporalio.client import WorkflowHistory

from recloser import Alert, Result
from recloser.breakers.base.names import FORMAT_2
from recloser.breakers.call.covered import Report as CoveredReport
from recloser.breakers.call.pieces import End, Text
from recloser.breakers.call.plan import AttemptRequest, AttemptResult, Plan
from recloser.breakers.call.receipts import verify
from recloser.breakers.circuit.alerts.outbox import Outbox, Round
from recloser.breakers.circuit.providers.letters import Directive, Report
from recloser.breakers.circuit.providers.provider import ProviderBatch, ProviderState
from recloser.breakers.circuit.state import BreakerBatch, BreakerState, Handover, LeaseRequest
from recloser.breakers.circuit.status import Status
from recloser.breakers.circuit.wake_queue import Waiter
from recloser.breakers.limits.sharing import ChildSpending
from recloser.breakers.limits.state import Answer, LimitState, Request
from recloser.breakers.scorecard.state import ScorecardBatch, ScorecardState
from recloser.breakers.task.records import Entry, ParkedCall
from recloser.control_worker import WORKFLOWS
from recloser.workflows.guard.call import CallWorkflow
from recloser.workflows.task.tracker import TaskState
from tests.compatibility.replay import differences, replay, type_of
from tests.compatibility.stores import FIXTURES

HISTORIES = FIXTURES / "histories"
PATHS = sorted(HISTORIES.glob("*-paths"))
FOLDERS = sorted({*HISTORIES.iterdir()} - {*PATHS})
# Each stored shape, and a field that only it has.
SHAPES = {
    Alert: "kind",
    BreakerBatch: "samples",
    BreakerState: "breaker",
    Entry: "task",
    LeaseRequest: "seconds",
    Outbox: "rounds",
    ParkedCall: "until",
    Plan: "routes",
    AttemptResult: "fault",
    Result: "value",
    Round: "is_for_others",
    ScorecardBatch: "tallies",
    ScorecardState: "hours",
    Status: "required_streak",
    TaskState: "ledger",
    AttemptRequest: "allowance",
    Waiter: "waited",
}

# Since format 2.
LATER_SHAPES = {
    Answer: "account",
    CoveredReport: "record",
    Directive: "witness",
    End: "result",
    Handover: "unheard",
    LimitState: "declared",
    ProviderBatch: "audience",
    ProviderState: "tellings",
    Report: "has_passed_probe",
    Request: "uptime",
    ChildSpending: "pools",
    Text: "ordinal",
}

each_release = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


@cache
def recorded(folder):
    return [json.loads(gzip.decompress(path.read_bytes())) for path in sorted(folder.iterdir())]


@cache
def histories(folder):
    return [WorkflowHistory.from_json(e["workflow_id"], e["history"]) for e in recorded(folder)]


def stored_objects(value):
    """Every JSON object that is the whole of a payload, an item of one, or in its metadata."""
    if isinstance(value, dict) and "metadata" in value and "data" in value:
        ours = (each for name, each in value["metadata"].items() if name.startswith("recloser"))
        for data in map(json.loads, map(base64.b64decode, (value["data"], *ours))):
            items = data if isinstance(data, list) else [data]
            yield from (each.get(FORMAT_2, each) for each in items if isinstance(each, dict))
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from stored_objects(each)


@cache
def objects_in(folder):
    return list(stored_objects(recorded(folder)))


def shapes_of(folder):
    return SHAPES if folder.name == "v1" else SHAPES | LATER_SHAPES


def samples_of(shape, folder):
    required = {name for name, info in shape.model_fields.items() if info.is_required()}
    fields = {shapes_of(folder)[shape], *required}
    holder = HISTORIES / f"{folder.name}-paths" if shape in LATER_SHAPES else folder
    samples = [each for each in objects_in(holder) if fields <= each.keys()]
    assert samples, f"no {shape.__name__} was recorded"
    return samples


@each_release
async def test_every_type_of_workflow_replays(folder):
    found = histories(folder)
    assert await replay(found) == []
    ours = [
        vars(each)["__temporal_workflow_definition"].name for each in (*WORKFLOWS, CallWorkflow)
    ]
    later = {"recloser.limit", "recloser.provider"} if folder.name == "v1" else set()
    assert {type_of(history) for history in found} == {*ours, "Agent"} - later


@pytest.mark.parametrize("folder", PATHS, ids=lambda folder: folder.name)
async def test_every_path_replays_with_the_same_waits_requests_and_result(folder):
    assert await replay(histories(folder)) == []


@pytest.mark.parametrize(
    ("field", "other"),
    [("startToFireTimeout", "9s"), ("input", {"payloads": []}), ("result", {"payloads": [{}]})],
)
async def test_a_difference_that_temporal_overlooks_is_found(field, other):
    [retried] = [e for e in recorded(PATHS[0]) if e["workflow_id"] == "retry-with-jitter"]
    history = copy.deepcopy(retried["history"])
    attributes = (each for event in history["events"] for each in event.values())
    [each for each in attributes if isinstance(each, dict) and field in each][-1][field] = other
    assert len(await replay([WorkflowHistory.from_json("altered", history)])) == 1


@pytest.mark.parametrize(
    ("rule", "changed", "workflow_type"),
    [
        ("workflows.control.base._LONGEST_KEYED_HISTORY", 1000, "recloser.breaker"),
        ("breakers.call.recovery._may_retry", lambda *_, **__: False, "recloser.call"),
        ("breakers.circuit.tripping.Evidence.reason_to_trip", lambda *_: None, "recloser.breaker"),
        ("breakers.scorecard.gate.confidently_red", lambda *_: None, "recloser.scorecard"),
        ("breakers.conversation.compression._FULL", 9, "Agent"),
    ],
)
async def test_a_changed_rule_fails_the_replay(monkeypatch, rule, changed, workflow_type):
    monkeypatch.setattr(f"recloser.{rule}", changed)
    with pytest.raises(workflow.NondeterminismError):
        await replay([each for each in histories(FOLDERS[0]) if type_of(each) == workflow_type])


@each_release
def test_every_stored_shape_has_a_version_and_loads_whole(folder):
    for shape in shapes_of(folder):
        for sample in samples_of(shape, folder):
            assert "version" in sample, shape.__name__
            # A call's workflow sends its value as a snapshot, which the replays compare.
            loaded = shape.model_validate(sample).to_wire()
            assert list(differences(sample, loaded, {"snapshot"})) == []


@pytest.mark.parametrize("folder", [*FOLDERS, *PATHS], ids=lambda folder: folder.name)
def test_stored_receipts_still_verify(folder):
    results = [each for each in objects_in(folder) if {"receipts", "value"} <= each.keys()]
    chains = [Result.model_validate(each).receipts for each in results]
    assert max(map(len, chains)) >= 3
    assert all(map(verify, chains))


def with_a_later_field(value):
    """A model's data, as a later release might write it: every model in it has one more field."""
    if isinstance(value, BaseModel):
        fields = {name: with_a_later_field(each) for name, each in value}
        return fields | {"from_a_later_release": 1}
    if isinstance(value, dict):
        return {key: with_a_later_field(each) for key, each in value.items()}
    return list(map(with_a_later_field, value)) if isinstance(value, list | tuple) else value


@pytest.mark.parametrize("shape", shapes_of(FOLDERS[-1]), ids=lambda shape: shape.__name__)
def test_a_field_from_a_later_release_is_ignored(shape):
    for sample in samples_of(shape, FOLDERS[-1])[::10]:
        known = shape.model_validate(sample)
        assert shape.model_validate(with_a_later_field(known)) == known
