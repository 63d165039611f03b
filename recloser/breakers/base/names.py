"""Every name that recloser gives to something in Temporal. Stored histories hold them."""

import hashlib
import re
from fnmatch import fnmatchcase
from urllib.parse import quote

DEFAULT_QUEUE = "recloser"
CONTROL_QUEUE = "recloser-breakers"
# Only workers that have somewhere to send alerts serve this one.
ALERT_QUEUE = "recloser-alerts"

CALL_WORKFLOW = "recloser.call"
BREAKER_WORKFLOW = "recloser.breaker"
SCORECARD_WORKFLOW = "recloser.scorecard"
LIMIT_WORKFLOW = "recloser.limit"
PROVIDER_WORKFLOW = "recloser.provider"
REPORT_WORKFLOW = "recloser.report"
REPORT_SCHEDULE = "recloser-daily-report"

MODEL_ACTIVITY = "recloser.model"
PLAN_ACTIVITY = "recloser.plan"
CONSULT_ACTIVITY = "recloser.consult"
VALIDATE_ACTIVITY = "recloser.validate"
ADMIT_ACTIVITY = "recloser.admit"
JUDGE_ACTIVITY = "recloser.judge"
PUBLISH_ACTIVITY = "recloser.publish"
PARK_ACTIVITY = "recloser.park"
ALERT_ACTIVITY = "recloser.alert"
FORWARD_ACTIVITY = "recloser.forward"
ANNOUNCED_ACTIVITY = "recloser.announced"
HANDOVER_ACTIVITY = "recloser.handover"
SEND_ACTIVITY = "recloser.send"
COMPILE_ACTIVITY = "recloser.compile_report"

BATCH_SIGNAL = "recloser.batch"
MESSAGE_SIGNAL = "recloser.message"
PARK_SIGNAL = "recloser.park"
GROUP_SIGNAL = "recloser.group"
TEXT_SIGNAL = "recloser.text"
REPORT_SIGNAL = "recloser.changed"
DIRECT_SIGNAL = "recloser.direct"
WAKE_SIGNAL = "recloser.wake"
LEASE_UPDATE = "recloser.lease"
RAISE_SIGNAL = "raise"
SPENT_SIGNAL = "recloser.spent"
RECOVER_SIGNAL = "recloser_recover"
RAISE_BUDGET_SIGNAL = "recloser_raise_budget"
GO_ON_SIGNAL = "recloser_go_on"
COUNTS_QUERY = "recloser.card"
INCIDENT_QUERY = "recloser.incident"
RUN_QUERY = "recloser_status"
CLAIM_SIGNAL = "recloser.claim"
SHARE_QUERY = "recloser.share"

# A worker of format 1 ignores fields that it does not know. Had it acted on a later release's data,
# no later worker could replay what it did. So that data comes in shapes that it cannot take: as a
# start's second argument, as the key around a plan, and inside MESSAGE_SIGNAL.
FORMAT_2 = "format 2"

# The key of recloser's activity header, payload metadata and memo.
TAG = "recloser"
SHARING_HEADER = "recloser.sharing"
PARKED_MEMO = "recloser.parked"
# The same for a covered call.
COVERED = "recloser.covered"

STATE_ATTRIBUTE = "RecloserState"
GUARD_ATTRIBUTE = "RecloserGuard"
REASON_ATTRIBUTE = "RecloserReason"
SEARCH_ATTRIBUTES = (STATE_ATTRIBUTE, GUARD_ATTRIBUTE, REASON_ATTRIBUTE)
# A list of keywords. It came later, so a namespace may have the others without it.
FALLBACK_ATTRIBUTE = "RecloserFallback"

# The patch under which a worker that lacks a guard turns to the others on its task queue.
DEPLOY_PATCH = "recloser-other-workers"
# The patch under which a handler's own task waits for `run` to open the one around it.
HANDLERS_PATCH = "recloser-handlers-join"
# The patch under which a task that has used no guard takes the second edition of the score.
SCORE_PATCH = "recloser-score"
# The patch under which a new run drops the search attributes of the run before.
ATTRIBUTES_PATCH = "recloser-own-attributes"

PROVIDER_PREFIX = "provider:"
GATE_ROUTE = "gate"
# What belongs to whole tasks is counted under this name, which no guard can take.
TASKS = "(tasks)"

# On SQL, Temporal's workflow ids have at most 255 bytes.
_LONGEST_ID = 255
_LONGEST_NAME = 245
LONGEST_GUARD_AND_ROUTE = 200


def breaker_name(guard: str, route: str, key: str | None = None) -> str:
    return keyed_name(f"{guard}@{route}", key)


def keyed_name(name: str, key: str | None) -> str:
    if key is None:
        return name
    encoded = quote(key, safe="", errors="surrogatepass").replace("~", "%7E")
    room = _LONGEST_NAME - len(f"{name}~".encode())
    if len(encoded) > room:
        digest = hashlib.sha256(encoded.encode()).hexdigest()[:32]
        encoded = f"{encoded[: room - 33]}~{digest}"
    return f"{name}~{encoded}"


def checked_service(service: object, where: str) -> str:
    if not isinstance(service, str) or not re.fullmatch(r"[A-Za-z0-9_.-]{0,20}", service):
        raise ValueError(f"{where} takes up to 20 letters, digits, _, - or ., not {service!r}")
    return service


def in_service(service: str, name: str) -> str:
    if not service:
        return name
    whole = f"{service}/{name}".encode()
    if len(whole) > _LONGEST_ID:
        whole = whole[: _LONGEST_ID - 33] + b"~" + hashlib.sha256(whole).hexdigest()[:32].encode()
    return whole.decode(errors="ignore")


def limit_id(name: str) -> str:
    return f"limit:{name}"


def is_provider(name: str) -> bool:
    return name.startswith(PROVIDER_PREFIX) and "@" not in name


def keyword(guard: str) -> str:
    """A guard's name as a filter can hold it."""
    return quote(guard, safe="/@: ", errors="surrogatepass")


def workflow_id(name: str) -> str:
    """The workflow that keeps the breaker, gate or provider of this name."""
    if is_provider(name):
        return name
    guard = name.removesuffix(f"@{GATE_ROUTE}")
    return f"breaker:{name}" if guard == name else f"scorecard:{guard}"


def name_of(workflow_id: str) -> str:
    kind, _, name = workflow_id.partition(":")
    return name if kind.endswith("breaker") else breaker_name(name, GATE_ROUTE)


def split_key(pattern: str) -> list[str]:
    """What comes before the key, and the key if there is one."""
    # After a colon it begins a model's alias, as on OpenRouter.
    return re.split("(?<!:)~", pattern, maxsplit=1)


def as_keyed(pattern: str) -> str:
    """A name or pattern with its key encoded, whether or not it was typed so."""
    name, *key = split_key(pattern)
    return "~".join([name, *(quote(e, safe="%*?[]!", errors="surrogatepass") for e in key)])


def matches(name: str, pattern: str) -> bool:
    # A name with brackets in it must match itself.
    return name == pattern or fnmatchcase(name, pattern)


def matches_breaker(name: str, guard: str, pattern: str) -> bool:
    """An "@" of the pattern must fall where the guard's name ends: `team@*` is not `team@eu@*`."""
    rest = name.removeprefix(f"{guard}@")
    cuts = [at for at, character in enumerate(pattern) if character == "@"]
    if not cuts:
        return matches(name, pattern)
    return any(matches(guard, pattern[:at]) and matches(rest, pattern[at + 1 :]) for at in cuts)
