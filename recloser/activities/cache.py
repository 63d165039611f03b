"""A guard's good answers, in this worker's memory."""

import hashlib
import time
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from temporalio import activity

from recloser.activities.wire import Parcel
from recloser.breakers.plan import Report
from recloser.breakers.routes import Cache


class AnswerCache:
    """Holds payloads, so that no caller can change another's answer."""

    def __init__(self, policy: Cache) -> None:
        self._policy = policy
        self._entries: OrderedDict[bytes, tuple[float, Parcel]] = OrderedDict()

    def get(self, key: str | None, args: Sequence[Any]) -> Parcel | None:
        """The answer, if it is fresh (source "cache") or stale (source "stale")."""
        digest = _digest(key, args)
        if digest not in self._entries:
            return None
        stored, parcel = self._entries[digest]
        age = time.monotonic() - stored
        if age > self._policy.stale:
            del self._entries[digest]
            return None
        self._entries.move_to_end(digest)
        source = "cache" if age <= self._policy.fresh else "stale"
        return replace(parcel, report=parcel.report.but(source=source))

    def put(self, key: str | None, args: Sequence[Any], parcel: Parcel) -> None:
        digest = _digest(key, args)
        free = Report(route=parcel.report.route, model=parcel.report.model)
        self._entries[digest] = time.monotonic(), replace(parcel, report=free)
        self._entries.move_to_end(digest)
        if len(self._entries) > self._policy.size:
            self._entries.popitem(last=False)


def _digest(key: str | None, args: Sequence[Any]) -> bytes:
    digest = hashlib.sha256()
    for payload in activity.payload_converter().to_payloads([key, *args]):
        digest.update(hashlib.sha256(payload.SerializeToString(deterministic=True)).digest())
    return digest.digest()
