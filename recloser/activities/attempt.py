"""What a user's activity can tell the relay, and ask it."""

from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from temporalio import activity
from temporalio.exceptions import ApplicationError

from recloser.breakers.budget import Cost
from recloser.breakers.faults import FailureClass, Fault, Outcome
from recloser.breakers.text import brief
from recloser.breakers.values import Duration, amount, count, seconds


class Failure(ApplicationError):
    """Raise it in an activity, or return it from `classify`, to state a failure's class."""

    def __init__(
        self,
        failure_class: Literal["transient", "persistent", "fundamental"] | FailureClass,
        reason: str,
        retry_after: Duration | None = None,
        *,
        message: str | None = None,
    ) -> None:
        if failure_class not in tuple(FailureClass):
            raise ValueError(
                f"Failure's class is one of {', '.join(FailureClass)}, not {failure_class!r}"
            )
        self.failure_class = FailureClass(failure_class)
        self.reason = brief(reason, 80)
        self.retry_after = None if retry_after is None else seconds(retry_after, "retry_after")
        # A caller that uses the activity unguarded gets the same meaning from Temporal's retries.
        super().__init__(
            brief(reason if message is None else message),
            type="Failure",
            non_retryable=self.failure_class is not FailureClass.TRANSIENT,
            next_retry_delay=timedelta(seconds=self.retry_after) if self.retry_after else None,
        )


def fault_of(failure: Failure) -> Fault:
    return Fault(
        outcome=Outcome.ERROR,
        failure_class=failure.failure_class,
        reason=failure.reason,
        message=failure.message,
        retry_after=failure.retry_after,
    )


@dataclass
class Running:
    call: str
    charged: Cost | None = None


RUNNING: ContextVar[Running | None] = ContextVar("recloser_attempt", default=None)


def charge(usd: float = 0.0, tokens: int = 0) -> None:
    """Report what this attempt spent. Charges add up. Outside a guarded attempt it does nothing."""
    usd, tokens = amount(usd, "charge(usd=)"), count(tokens, "charge(tokens=)")
    running = RUNNING.get()
    if running is not None:
        before = running.charged or Cost()
        running.charged = Cost(usd=(before.usd or 0.0) + usd, tokens=before.tokens + tokens)


def call_id() -> str:
    """An id that every attempt of one call shares, for making its effects idempotent."""
    running = RUNNING.get()
    if running is not None:
        return running.call
    info = activity.info()  # unguarded: Temporal's own retries share these
    return f"{info.workflow_run_id}:{info.activity_id}"
