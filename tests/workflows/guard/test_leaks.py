"""What one caller says stays with that caller, and under its codec."""

from typing import Annotated

import pytest
from pydantic import AfterValidator
from temporalio import activity
from temporalio.client import WorkflowFailureError

from recloser import BreakerPolicy, Budget, Failure, Guard, Model, Unrecovered
from recloser.breakers.base.faults import is_code
from recloser.testing import error
from tests.apps.coded import converter
from tests.fleet import Fleet, unique, until

IBAN = "DE89370400440532013000"


@activity.defn
async def pay(account: str) -> str:
    raise KeyError(f"no such account: {account}")


@activity.defn
async def stated(account: str) -> str:
    raise Failure("fundamental", f"cannot pay {account}")


@activity.defn
async def echo(account: str) -> str:
    return account


def raising(account):
    raise ValueError(f"bad account {account}")


@pytest.mark.parametrize("route", [pay, Model("fake:a")], ids=["activity", "model"])
async def test_a_breaker_shares_nothing_of_the_call_that_opened_it(fleet, provider, caplog, route):
    provider.script("a", error(500, f"could not process {IBAN}"))
    alerts, policy = [], BreakerPolicy(failures=1, cooldown=600)
    guard = Guard(unique(), routes=[route], breaker=policy, budget=Budget(attempts=1))
    await fleet.worker(guard, alerts=alerts.append)
    with pytest.raises(Unrecovered, match=IBAN):
        await fleet.call(guard, IBAN)
    with pytest.raises(Unrecovered, match="breaker_open") as other:
        await fleet.call(guard, "another caller")
    status = await fleet.status(f"{guard.name}@*", state="open")
    await until(lambda: [alert for alert in alerts if alert.guard == guard.name])
    assert status.cause.message.endswith(("(KeyError)", "(HTTP 500)"))
    assert IBAN not in f"{other.value} {other.value.receipts} {status} {alerts} {caplog.text}"


async def test_a_codec_covers_the_words_of_every_hook(own_server):
    def guard(route=echo, **options):
        return Guard(unique(), routes=[route], **{"fallback": lambda account: "", **options})

    answered = [
        guard(noop=lambda value, account: f"no hits for {account}"),
        guard(skip=lambda account: f"nothing for {account}"),
        guard(stated),
    ]
    failed = [
        guard(pay, fallback=raising),
        guard(skip=raising),
        guard(input=Annotated[str, AfterValidator(raising)]),
    ]
    async with Fleet(own_server) as fleet:
        worker = await fleet.worker(*answered, *failed, connect={"data_converter": converter})
        fleet.client = worker.client
        receipts = [(await fleet.call(each, IBAN, id=each.name)).receipts[0] for each in answered]
        assert [receipt.reason for receipt in receipts] == ["noop", "skipped", "failure"]
        assert all(IBAN in receipt.message for receipt in receipts)
        for each in failed:
            with pytest.raises(WorkflowFailureError) as raised:
                await fleet.call(each, IBAN, id=each.name)
            assert IBAN in raised.value.cause.details[0]
        for each in (*answered, *failed):
            history = await fleet.client.get_workflow_handle(each.name).fetch_history()
            assert IBAN.encode() not in b"".join(e.SerializeToString() for e in history.events)


@pytest.mark.parametrize("text", ["empty_text", "HTTP_503", "off-topic", "v2.gone"])
def test_an_identifier_is_a_reason_code(text):
    assert is_code(text)


@pytest.mark.parametrize("text", ["no hits for Ida", IBAN, "ida@mail.example", "a" * 65, "a\n"])
def test_other_text_is_not(text):
    assert not is_code(text)
