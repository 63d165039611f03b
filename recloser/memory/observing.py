"""Observe: a transcript into stored memories."""

from collections.abc import Sequence
from typing import Any

from temporalio import workflow

from recloser.breakers.base.faults import Outcome
from recloser.breakers.call.receipts import Receipt, Result, Verdict
from recloser.breakers.recall import observe_format1
from recloser.breakers.recall.memories import digest
from recloser.breakers.recall.observe import (
    OBSERVE_INSTRUCTIONS,
    Observations,
    observe_fallback,
    observe_noop,
    observe_skip,
)
from recloser.breakers.recall.transcripts import (
    MOST_BYTES,
    MOST_PARTS,
    Transcript,
    share_of_limit,
    spoken,
)
from recloser.memory.steps import Asking, carriable, joined, only_argument, refuse_stream
from recloser.memory.store.store import Loaded
from recloser.memory.store.upkeep import UpkeepStore
from recloser.memory.storing import PATCH, StorePath, store_guard, tenant_of
from recloser.temporal.wire import misuse
from recloser.workflows.guard.guard import Guard
from recloser.workflows.run.run import Run

# In workflow tasks: what is read before the longest transcript adds at most a quarter to its time.
_LOAD_OF_LONGEST = 4


class Observe(Guard[Observations]):
    def __init__(self, name: str, asking: Asking, store: StorePath) -> None:
        self._check = store_guard(f"{name}.check", store, UpkeepStore.has_observed, bool)
        self._save = store_guard(f"{name}.save", store, UpkeepStore.apply_observations, Loaded)
        super().__init__(
            name,
            routes=asking.routes(),
            instructions=OBSERVE_INSTRUCTIONS,
            input=Transcript,
            output=Observations,
            skip=asking.skip(observe_skip),
            noop=observe_noop,
            fallback=_fallback,
            critical=["null_output_rate"],
        )

    @property
    def _companions(self) -> Sequence[Guard[Any]]:
        return [self._check, self._save]

    async def run(
        self, *args: Any, key: str | None = None, stream_to: str | None = None
    ) -> Result[Observations]:
        """Store what is worth remembering of a transcript, for the tenant `key`."""
        refuse_stream(self, stream_to)
        is_format_2, transcript = workflow.patched(PATCH), only_argument(self, args)
        said = await self._read(transcript) if is_format_2 else observe_format1.spoken(transcript)
        said, tenant = carriable(said), tenant_of(self, key)
        if not said:
            return await super().run(said, key=key)

        checked = await self._check.run(digest(said), tenant, key=key)
        if checked.value:
            skipped = _already_observed()
            return joined(skipped, {self._check: checked, self: skipped})

        observed = await super().run(said, key=key)
        # The fallback's memories are kept, but the transcript stays open for a model to read.
        done = digest(said) if observed.source == "route" else None
        saved = await self._save.run(tenant, observed.value.memories, done, key=key)
        return joined(observed, {self._check: checked, self: observed, self._save: saved})

    async def _read(self, transcript: Transcript) -> str:
        if (share := share_of_limit(transcript)) > 1:
            raise misuse(
                f"guard {self.name!r}: a transcript may have {MOST_BYTES:,} bytes, and "
                f"{MOST_PARTS:,} lines and sentences. Observe this one in parts"
            )
        await _take_turn(share)
        return spoken(transcript)


async def _take_turn(share: float) -> None:
    """Long transcripts are read in separate workflow tasks, so that none runs too long."""
    throttle = Run.current("observe").throttle
    await throttle.room()
    throttle.take(_LOAD_OF_LONGEST * share)


async def _fallback(said: Transcript) -> Observations:
    if not workflow.patched(PATCH):
        return observe_format1.observe_fallback(said)
    await _take_turn(share_of_limit(said))
    return observe_fallback(said)


def _already_observed() -> Result[Observations]:
    receipt = Receipt(
        route=None,
        outcome=Outcome.REFUSED,
        failure_class=None,
        reason="already_observed",
        message="A model has read this transcript, and its memories are stored",
        verdict=Verdict.NO_DEGRADATION,
        at=workflow.time(),
    )
    nothing = Observations(memories=[], nothing_to_remember=True)
    return Result(value=nothing, source="skip", receipts=[receipt])
