"""How tickets and reports ride beside an activity's own arguments and result.

The ticket is a header, and a good attempt's report is metadata on the result's payload. So the
activity keeps its signature, and callers that use it unguarded see no difference.
"""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from recloser.breakers.faults import Fault
from recloser.breakers.names import TAG
from recloser.breakers.plan import Report, Ticket
from recloser.breakers.spec import GuardSpec

# Temporal's default limit is 2 MiB; this leaves a codec some room.
LARGEST_PAYLOAD = 2_000_000

_ATTEMPT_FAILED = "AttemptFailed"
_MISUSE = "RecloserError"


def json_payload(text: str) -> Payload:
    return Payload(metadata={"encoding": b"json/plain"}, data=text.encode())


def ticket_header(ticket: Ticket) -> dict[str, Payload]:
    return {TAG: json_payload(ticket.model_dump_json())}


def ticket_in(headers: Mapping[str, Payload]) -> Ticket | None:
    header = headers.get(TAG)
    return None if header is None else Ticket.model_validate_json(header.data)


@dataclass(frozen=True)
class Parcel:
    """A report, and the value that it is about."""

    report: Report
    payload: Payload | None = None

    def pack(self) -> RawValue:
        payload = Payload()
        payload.CopyFrom(self.payload or json_payload("null"))
        payload.metadata[TAG] = self.report.model_dump_json().encode()
        return RawValue(payload)

    @classmethod
    def unpack(cls, payload: Payload) -> Self | None:
        """None if no relay packed it."""
        if TAG not in payload.metadata:
            return None
        return cls(Report.model_validate_json(payload.metadata[TAG]), payload)


def attempt_failed(fault: Fault, report: Report, stale: Parcel | None) -> ApplicationError:
    """A stale answer goes along, because only this worker has it."""
    details: list[Any] = [report.but(fault=fault).to_wire()]
    if stale is not None:
        encoded = base64.b64encode(stale.pack().payload.SerializeToString()).decode()
        if len(encoded) <= LARGEST_PAYLOAD:
            details.append(encoded)
    return ApplicationError(
        fault.reason,  # the route's words are in the details, which a payload codec covers
        *details,
        type=_ATTEMPT_FAILED,
        non_retryable=True,
        category=ApplicationErrorCategory.BENIGN,
    )


def failure_in(error: BaseException | None) -> tuple[Report, Parcel | None] | None:
    if not isinstance(error, ApplicationError) or error.type != _ATTEMPT_FAILED:
        return None
    report, *rest = error.details
    stale = Parcel.unpack(Payload.FromString(base64.b64decode(rest[0]))) if rest else None
    return Report.model_validate(report), stale


def misuse(message: str) -> ApplicationError:
    """A mistake in the program. It fails the workflow, since no retry could mend it."""
    return ApplicationError(
        message, type=_MISUSE, non_retryable=True, category=ApplicationErrorCategory.BENIGN
    )


def restored_for(spec: GuardSpec, args: Sequence[Any]) -> tuple[Any, ...]:
    """A call's arguments with their types. One that does not fit is the program's mistake."""
    try:
        return spec.restore(args)
    except ValueError as error:
        raise misuse(str(error)) from None


def is_misuse(error: BaseException | None) -> bool:
    return isinstance(error, ApplicationError) and error.type == _MISUSE
