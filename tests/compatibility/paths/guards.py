"""The guards of the recorded paths. Most are named for the one history that uses them."""

import asyncio
from datetime import timedelta

from pydantic import BaseModel, field_validator
from temporalio import activity, workflow

from recloser import (
    Activity,
    BreakerPolicy,
    Budget,
    Cache,
    Cover,
    Failure,
    Guard,
    Limit,
    Model,
    charge,
)
from recloser.memory import memory_guards
from tests.compatibility.app import LookUp, Triage, search

# Its worker has no RecloserPlugin.
PLAIN_QUEUE = "plain"
# Its worker has none either, so its activities are foreign ones.
FOREIGN_QUEUE = "foreign"


@activity.defn
async def act(how: str) -> str:
    if how == "hang":
        await asyncio.sleep(30)
    if how == "fail":
        charge(usd=0.01, tokens=7)
        raise Failure("transient", "busy", retry_after=0.7)
    return "" if how == "blank" else f"did {how}"


@activity.defn
async def spare(how: str) -> str:
    return f"spare {how}"


@activity.defn
async def resume(how: str) -> str:
    if not (details := activity.info().heartbeat_details):
        activity.heartbeat("halfway")
        raise ConnectionError
    return f"from {details[0]}"


@activity.defn
async def covered(how: str) -> str:
    charge(usd=0.01)
    if how == "fail" or (how == "retry" and activity.info().attempt == 1):
        raise ConnectionError("reset")
    return await act(how)


class Refund(BaseModel):
    cents: int

    @field_validator("cents")
    @classmethod
    def of_euros(cls, euros):
        return euros * 100


async def slow_fallback(text):
    await workflow.sleep(600 if text == "linger" else 0.2)
    limit = timedelta(seconds=30)
    return await workflow.execute_activity(spare, text, start_to_close_timeout=limit)


def broken_fallback(text):
    raise KeyError(text)


GUARDS = {}
PROVIDERS = {"fake"}


def guard(*names, routes="a", model=None, account=None, fallback=lambda *_: "instead", **options):
    """A letter among the routes is a model, which the provider knows as `<guard>.<letter>`.

    Each guard has an account of its own unless it names one, so that its outages stay its own.
    """
    terms = {"price": (1, 2), "max_tokens": 50} | (model or {})
    for name in names:
        PROVIDERS.add(to := account or name)
        own = [Model(f"{to}:{name}.{r}", name=r, **terms) if type(r) is str else r for r in routes]
        GUARDS[name] = Guard(name, routes=own, fallback=fallback, **options)


def plain(fn, **options):
    return Activity(fn, task_queue=PLAIN_QUEUE, **options)


TYPED = {"output": Triage, "fallback": lambda _: {"label": "other"}}
SHORTCUTS = {"skip": lambda text: text == "skip", "cache": Cache(600)}
STALE = Cache(0, stale=600)
QUICK = BreakerPolicy(failures=1, cooldown=1)
SLOW = BreakerPolicy(cooldown=120)
NEVER = BreakerPolicy(failures=99, failure_rate=1)
ONCE = Budget(attempts=1)

guard("retry-with-jitter", "retry-after", "budget-of-attempts", "cancel-mid-attempt")
guard("cancel-mid-wait", "misuse-two-arguments", "misuse-argument-too-large")
guard("retry-after-too-long", "content-filter-ends-the-call", routes="ab")
guard("retry-after-timeout", model={"timeout": 2})
guard("retry-while-paused", breaker=QUICK)
guard("failover-after-timeout", routes="ab", model={"timeout": 2})
guard("failover-over-four-routes", routes="abcd", budget=Budget(attempts=6))
guard("failover-from-empty-search", routes=[search, spare], noop=lambda hits, _: not hits)
guard("repair", "repair-after-error", "schema-refused", **TYPED)
guard("repair-fails-then-failover", routes="ab", budget=Budget(attempts=5), **TYPED)
guard("tool-call-repaired", "tool-call-falls-back-to-text", tools=[LookUp])
guard("cut-off-allowed", allow_cut_off=True)
guard("skip", "cache-hit", "shortcuts-by-marker", breaker=SLOW, **SHORTCUTS)
guard(
    "stale-answer", "stale-answer-by-marker", "lock-out-drops-the-cache", cache=STALE, breaker=SLOW
)
guard("refused-by-activity-then-marker", "refused-for-one-key", routes="ab", breaker=SLOW)
guard("refused-on-every-route", routes="ab")
guard("unrecovered", routes="ab", fallback=None)
guard("fallback-with-timer-and-activity", "cancel-mid-fallback", fallback=slow_fallback)
guard("fallback-raises", fallback=broken_fallback)
guard("fallback-of-another-type", output=Triage)

guard("budget-of-time", budget=Budget(time=4))
guard("budget-of-time-before-a-wait", budget=Budget(time=20))
guard("budget-of-dollars", budget=Budget(usd=0.0005))
guard("budget-of-tokens", budget=Budget(tokens=500))
guard("budget-for-a-later-route", routes=[Activity(act, max_usd=1), "b"], budget=Budget(usd=0.1))

guard("activity-charges-and-retries", routes=[Activity(act, max_usd=0.02), spare])
guard(
    "not-idempotent-timeout",
    "not-idempotent-noop",
    "not-idempotent-error",
    routes=[Activity(act, timeout=2, idempotent=False), spare],
)
guard("no-worker", routes=[Activity(act, task_queue="nobody")], **SHORTCUTS)
guard("unguarded-answer", "unguarded-noop", "unguarded-error", routes=[plain(act), spare])
guard("worker-lost", routes=[plain(act, heartbeat=2), spare], budget=Budget(attempts=2))
guard("unknown-route-plans-again", routes=[plain(search), spare])

guard("park-woken-by-reset", routes="ab", park=600, breaker=SLOW)
guard("park-woken-to-probe", park=600, breaker=QUICK)
guard("park-times-out", park=3, cache=STALE, breaker=SLOW)
guard(
    *("park-told-to-retry", "park-told-to-fall-back", "park-told-mid-attempt", "park-many"),
    *("park-wakes-itself", "park-is-hopeless", "park-until-the-task-ends", "cancel-while-parked"),
    park=600,
    breaker=SLOW,
)
guard("park-told-to-abandon", park=600, fallback=None, breaker=SLOW)
guard("park-told-the-answer", park=600, breaker=SLOW, **TYPED)

guard("steady", "slow", "summary")
guard("flaky", budget=Budget(attempts=2), breaker=NEVER)
guard("failing", "no-summary", fallback=None)
guard("optional", optional=True, cache=STALE)
guard("unpriced", model={"price": None})
guard("chat", model={"context": 600}, tools=[LookUp])

GATED = {"critical": ["null_output_rate"], "budget": ONCE, "breaker": NEVER}
guard("gate-opens-tries-and-closes", "gate-lock-outs", **GATED)
guard("breaker-outage", "breaker-lock-outs", budget=ONCE, breaker=BreakerPolicy(cooldown=1))
guard("breaker-gives-up", budget=ONCE, breaker=BreakerPolicy(failures=1, cooldown=1, recovery=ONCE))

# From here on, the guards of format 2.
guard("provider-outage", "provider-outage-2", "provider-outage-3", account="shared", budget=ONCE)
guard("provider-lock-out", "breaker-is-reset-by-temporal", "breaker-is-terminated")
guard("breaker-follows-traffic", "outage-of-all-keys", budget=ONCE)
guard("breaker-in-shadow", budget=ONCE, breaker=BreakerPolicy(cooldown=1, shadow=True))
guard("guard-falls-back", budget=Budget(usd=0.001))
guard("stream", "stream-falls-back", "stream-in-a-workflow", "options", "deploy", "hand-back")
guard("stream-starts-over", routes="ab", model={"stall_timeout": 2})
guard("many-refusals", "attributes-are-dropped")
guard("validated", output=Refund, fallback=lambda _: {"cents": 2})
guard("validated-for-an-operator", output=Refund, fallback=None, park=600, breaker=SLOW)
guard("error-is-passed-on", routes=[resume], raises=[ConnectionError])
guard("heartbeat-is-carried", routes=[resume])
guard("foreign", routes=[Activity("act", task_queue=FOREIGN_QUEUE, timeout=3), spare])
guard("circling", tools=[LookUp])
guard("circling-parks", tools=[LookUp], park=600)
guard("short-summary", model={"context": 400})
guard("cap-is-spent", "cap-of-tokens", "cap-is-terminated", "cap-continues-as-new", routes="ab")
guard("cap-is-reset-by-temporal", routes="ab")
guard("cap-is-raised", park=600)
guard("pace", "pace-is-too-slow", budget=Budget(attempts=1, time=120))

# No period turns during a recording.
AGES = timedelta(days=40 * 365)
LIMITS = [
    Limit(name, guards=name, routes="a", **{"per": AGES} | terms)
    for name, terms in {
        "cap-is-spent": {"usd": 0.0006},
        "cap-of-tokens": {"tokens": 400},
        "cap-is-reset-by-temporal": {"requests": 2},
        "cap-is-terminated": {"requests": 2},
        "cap-continues-as-new": {"requests": 2},
        "cap-is-raised": {"requests": 1, "by_key": True},
        "pace": {"requests": 1, "per": 5},
        "pace-is-too-slow": {"requests": 1, "per": 3600},
    }.items()
]
COVERS = {"covers": [Cover.activities("covered")], "per_workflow": Budget(attempts=6)}

memory = memory_guards("mind", models=[Model("fake:mind.a", price=(1, 2), max_tokens=200)])
GUARDS.update((each.name, each) for each in memory)
