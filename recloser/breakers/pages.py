"""What operators read about a breaker, a gate or a task: in the Temporal UI, and in a terminal.

Each page is a list of labelled facts in plain text. `as_markdown` escapes all of it, so that no
words of a provider, a model or an operator can become a link or an image.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from recloser.breakers import names
from recloser.breakers.budget import Budget, Spent
from recloser.breakers.faults import FailureClass
from recloser.breakers.incidents import moment
from recloser.breakers.receipts import Receipt
from recloser.breakers.records import CallRecord, RunStatus, TaskRecord
from recloser.breakers.status import Change, State, Status
from recloser.breakers.text import markdown

_ADVICE = {
    "no_credit": "Add credit at the provider, then send reset.",
    "quota_exhausted": "Raise the quota or wait for it to renew; send probe to try now.",
    "bad_key": "Replace the key on the workers, then send reset.",
    "forbidden": "Check the key's permissions and the workers' region, then send reset.",
    "model_not_found": "Deploy a model that exists, then send reset.",
    "wrong_endpoint": "Correct the provider's base URL on the workers, then send reset.",
    "throttled": "Nothing yet: it is a pause. If it lasts, raise the limit or send less.",
    "unclassified": "Probably a bug in the route: see the worker's log, deploy, then send probe.",
}
_SIGNALS = (
    "reset: close it now",
    "probe: let the next call try",
    'lock_out: stop all traffic, until a reset or for a while: {"duration": "30m"}',
    'Each may carry {"reason": "...", "operator": "..."}',
)


class Fact(NamedTuple):
    label: str
    text: str = ""
    items: Sequence[str] = ()


def as_markdown(facts: Sequence[Fact]) -> str:
    lines = []
    for fact in facts:
        lines.append(f"- **{markdown(fact.label)}:** {markdown(fact.text)}".rstrip())
        lines += [f"  - {markdown(item)}" for item in fact.items]
    return "\n".join(lines)


def dollars(usd: float | None) -> str:
    return "an unknown price" if usd is None else f"${usd:.{4 if not 0 < usd < 1e-3 else 6}f}"


def breaker_page(status: Status) -> list[Fact]:
    state = status.state.replace("_", " ").upper() + (" (shadow mode)" if status.shadow else "")
    since = f" since {moment(status.since)}" if status.since else ""
    facts = [Fact(status.name, state + since)]
    if status.state is not State.CLOSED:
        facts += _trouble(status)
    if status.route != names.GATE_ROUTE:
        totals = status.totals
        spared = "would have been spared" if status.shadow else "spared"
        facts += [
            Fact("Attempts", f"{totals.ok} good, {totals.noops} no-ops, {totals.errors} errors"),
            Fact("Cost", f"{dollars(totals.wasted_usd)} wasted; {totals.refused} calls {spared}"),
        ]
    if status.parked:
        facts.append(Fact("Parked calls", str(status.parked)))
    if status.changes:
        facts.append(Fact("Recent", items=[_change(each) for each in status.changes[:-9:-1]]))
    return [*facts, Fact("Signals", items=_SIGNALS)]


def _trouble(status: Status) -> Iterator[Fact]:
    cause = status.cause
    if status.outage_began not in (None, status.since):
        yield Fact("Outage began", moment(status.outage_began or 0))
    if cause is not None and status.route == names.GATE_ROUTE:
        yield Fact("Cause", f"{cause.reason} was {cause.message}")
    elif cause is not None:
        yield Fact("Cause", f"{cause.reason} ({cause.failure_class})")
        yield Fact("The route said", cause.message)
    if status.instead and not status.shadow:
        yield Fact("Callers get", status.instead)
    if status.lock and status.lock.until and status.state is State.LOCKED_OUT:
        yield Fact("Locked out until", moment(status.lock.until))
    if status.state is State.HALF_OPEN:
        yield Fact("Next probe", "under way")
    elif status.next_probe is not None:
        yield Fact("Next probe", f"the first call after {moment(status.next_probe)}")
    yield Fact("What to do", _advice(status))


def _advice(status: Status) -> str:
    cause = status.cause
    if cause is not None and cause.reason in _ADVICE:
        return _ADVICE[cause.reason]
    if status.state is State.LOCKED_OUT:
        return "It does not probe by itself. When the route is fit for traffic, send reset."
    if status.route == names.GATE_ROUTE:
        return "See `recloser scorecard`. It closes once its trial calls are out of the red."
    if cause is not None and cause.failure_class is FailureClass.PERSISTENT:
        return "Mend the cause, then send reset."
    return "Nothing, if the route heals: a probe closes it. Send probe to try now."


def _change(change: Change) -> str:
    what = f"{change.before} to {change.after}" if change.took_effect else "no effect"
    who = f" by {change.operator}" if change.operator else ""
    why = f": {change.why}" if change.why else ""
    return f"{moment(change.at)}, {what} ({change.event.replace('_', ' ')}{who}{why})"


def run_page(status: RunStatus) -> list[Fact]:
    facts = [
        Fact(f"{each.guard} is parked", f"{each.reason}; it waits until {moment(each.until)}")
        for each in status.parked
    ]
    if status.parked:
        actions = '"retry", "fallback", "abandon" or {"answer": ...}'
        facts.append(Fact("Signal", f"{names.RECOVER_SIGNAL} takes {actions}"))
    for task in status.tasks:
        facts += task_facts(task)
    facts += [call_fact(call) for call in status.calls[:-6:-1]]
    if status.orders:
        facts.append(Fact("Signals received", items=[each.message for each in status.orders[-3:]]))
    return facts


def call_fact(call: CallRecord, most: int = 8) -> Fact:
    sources = {
        None: "no answer",
        "route": f"answered by {call.route or 'an operator'}",
        "cache": "answered from the cache",
        "fallback": "answered by the fallback",
        "skip": "skipped",
    }
    degraded = ", degraded" if call.degraded and call.source else ""
    text = f"{sources[call.source]}{degraded}, at {moment(call.at)}"
    return Fact(call.guard, text, [_receipt(each) for each in call.receipts[-most:]])


def _receipt(receipt: Receipt) -> str:
    route = f"{receipt.route}: " if receipt.route else ""
    kind = ", ".join(filter(None, (receipt.outcome, receipt.failure_class)))
    limit = f" ({receipt.exceeded})" if receipt.exceeded else ""
    return f"{route}{receipt.reason} ({kind}), {receipt.verdict}{limit}. {receipt.message}"


def task_facts(task: TaskRecord) -> list[Fact]:
    score = task.score
    parts = ", ".join(
        f"{name.replace('_', ' ')} {'not measured' if points is None else f'{points:g}'}"
        for name, points in score.parts.items()
    )
    cautions = dict.fromkeys([*(each.message for each in score.warnings), *score.reasons])
    fill = "not measured" if task.context_fill is None else f"{task.context_fill:.0%} full"
    facts = [
        Fact("Degradation", f"{score.value:g}, {score.level}. {score.advice}", [parts, *cautions]),
        Fact("Context", fill),
        Fact("Budget", _limits(task.budget), [f"spent: {_amounts(task.spent)}"]),
    ]
    if task.held.attempts:
        facts.append(Fact("Held by running attempts", _amounts(task.held)))
    if task.degraded_at is not None:
        facts.append(Fact("Degraded", f"at {moment(task.degraded_at)}: {task.degraded_why}"))
    return facts


def _limits(budget: Budget) -> str:
    limits = budget.model_dump(exclude_none=True)
    return ", ".join(f"{name} {limit:g}" for name, limit in limits.items()) or "no limits"


def _amounts(spent: Spent) -> str:
    estimated = " (in part estimated)" if spent.estimated else ""
    return f"{spent.attempts} attempts, {spent.tokens} tokens, {dollars(spent.usd)}{estimated}"
