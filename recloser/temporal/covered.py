"""How a covered call's share and report ride beside its activity, which sees neither.

The share is a header. The report is metadata on a payload of the result or the failure, and the
last of the heartbeat's details. None of these is a command, so a history replays without them.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.common import RawValue
from temporalio.converter import PayloadCodec

from recloser.breakers.base.names import COVERED
from recloser.breakers.call.covered import Report
from recloser.breakers.call.shares import Share
from recloser.temporal.wire import json_payload

_DETAIL_OPENING = f'{{"{COVERED}":'


def share_header(share: Share) -> dict[str, Payload]:
    return {COVERED: json_payload(share.model_dump_json(exclude_defaults=True))}


def share_in(headers: Mapping[str, Payload]) -> Share | None:
    header = headers.get(COVERED)
    return None if header is None else Share.model_validate_json(header.data)


def marked(payload: Payload, report: Report) -> Payload:
    payload.metadata[COVERED] = report.model_dump_json().encode()
    return payload


class Carriage(NamedTuple):
    """What a codec does with a report in a payload's metadata."""

    # It encodes only the data, so a report must hold no words.
    leaves_plain: bool = False
    drops: bool = False

    @classmethod
    async def by(cls, codec: PayloadCodec | None) -> "Carriage":
        if codec is None:
            return cls()
        probe = json_payload("null")
        probe.metadata[COVERED] = b"{}"
        try:
            [encoded] = await codec.encode([probe])
            is_plain = COVERED in encoded.metadata
            [decoded] = await codec.decode([encoded])
        except Exception:  # it may work only within a workflow's or an activity's context
            return cls(leaves_plain=True, drops=True)
        return cls(leaves_plain=is_plain, drops=COVERED not in decoded.metadata)


def mark_failure(failure: Failure, report: Report) -> None:
    """A failure's only payloads are its details, and a copy of its words for codecs."""
    if details := failure.application_failure_info.details.payloads:
        marked(details[0], report)
    elif failure.HasField("encoded_attributes"):  # the worker's converter will write those anew
        details.append(as_detail(report).payload)
    else:
        words = json.dumps({"message": failure.message, "stack_trace": failure.stack_trace})
        failure.encoded_attributes.CopyFrom(marked(json_payload(words), report))


def as_detail(report: Report) -> RawValue:
    return RawValue(json_payload(f"{_DETAIL_OPENING}{report.model_dump_json()}}}"))


def report_of(detail: object) -> Report | None:
    """From one of a heartbeat's decoded details."""
    if isinstance(detail, dict) and list(detail) == [COVERED]:
        return Report.model_validate(detail[COVERED])
    return None


def report_in(payloads: Iterable[Payload]) -> Report | None:
    for payload in payloads:
        if COVERED in payload.metadata:
            return Report.model_validate_json(payload.metadata[COVERED])
        if payload.data.startswith(_DETAIL_OPENING.encode()):
            return report_of(json.loads(payload.data))
    return None


def payloads_of(failure: Failure) -> Iterator[Payload]:
    """Those that may hold a report, the latest first."""
    yield from failure.timeout_failure_info.last_heartbeat_details.payloads
    yield from failure.application_failure_info.details.payloads
    if failure.HasField("encoded_attributes"):
        yield failure.encoded_attributes
    if failure.HasField("cause"):
        yield from payloads_of(failure.cause)
