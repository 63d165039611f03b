"""`recloser setup` where it may not do everything, and `recloser doctor`."""

import asyncio
import json
import shlex
import socket

import pytest
from temporalio.api.operatorservice.v1 import RemoveSearchAttributesRequest
from temporalio.client import Client
from temporalio.service import OperatorService, RPCError, RPCStatusCode

from recloser.breakers.base import names
from recloser.cli.operate.doctor import doctor
from recloser.cli.operate.setting_up import setup
from recloser.devserver.binary import find_binary
from recloser.temporal.attributes import add_attributes, missing_attributes, register_attributes
from recloser.temporal.services import own
from recloser.testing import error
from tests.fleet import unique, until

APP = """
from recloser import Guard, Model
from recloser.memory import recall

routes = [Model("fake:good", price=(1, 1)), Model("fake:revoked"), Model("absent:m")]
ask = Guard("ask", routes=routes)
"""
OURS = [*names.SEARCH_ATTRIBUTES, names.FALLBACK_ATTRIBUTE]


@pytest.fixture(scope="module")
def server(whole_server):
    return whole_server


@pytest.fixture
async def client(server, monkeypatch):
    server.set_env(monkeypatch)
    monkeypatch.setenv("RECLOSER_SERVICE", unique("s"))
    return await server.connect()


async def remove(client, attributes):
    request = RemoveSearchAttributesRequest(namespace="default", search_attributes=attributes)
    await client.operator_service.remove_search_attributes(request)


async def test_setup_without_the_rights_prints_commands_that_do_its_work(client, capsys):
    async def refuse(*args, **options):
        raise RPCError("Request unauthorized.", RPCStatusCode.PERMISSION_DENIED, b"")

    async def left():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(OperatorService, "list_search_attributes", refuse)
            patch.setattr(OperatorService, "add_search_attributes", refuse)
            patch.setattr(Client, "create_schedule", refuse)
            assert await setup(None, False, True) == 1
        steps = json.loads(capsys.readouterr().out)["left"]
        return steps if len(steps) == 3 else None

    await remove(client, OURS)
    for step in await until(left):
        assert step["cause"] == "Request unauthorized."
        process = await asyncio.create_subprocess_exec(
            await find_binary(), *shlex.split(step["command"])[1:]
        )
        assert await process.wait() == 0
    assert await missing_attributes(client) == []


@pytest.fixture
async def no_keyword_slot(client):
    """The server is shared, and the other tests may come later."""
    await remove(client, OURS)
    others = {f"Other{number}": "Keyword" for number in range(10)}
    await add_attributes(client, others)
    yield
    await remove(client, list(others))
    await register_attributes(client)


async def test_setup_with_no_keyword_slot_does_the_rest(no_keyword_slot, capsys):
    assert await setup(None, False, False) == 1
    said = capsys.readouterr().out
    assert "Registered RecloserFallback." in said
    assert "recloser-daily-report is scheduled." in said
    assert "create --namespace default --name RecloserState --type Keyword --name" in said


async def test_doctor_finds_each_fault_and_sends_a_request_only_if_asked(
    client, provider, tmp_path, monkeypatch, capsys, fleet
):
    async def findings(*, ask):
        assert await doctor(str(app), fleet.queue, ask, True) == 1
        said = capsys.readouterr().out
        assert "secret" not in said
        assert all(each["remedy"] for each in json.loads(said) if each["level"] != "ok")
        return {(each["subject"], each["level"]) for each in json.loads(said)}

    (app := tmp_path / "examined.py").write_text(APP)
    (tmp_path / "store").write_text("not a database, but long enough to be read as one")
    monkeypatch.setenv("RECLOSER_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    provider.script("good", "OK")
    provider.script("revoked", error(401))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/secret"
        monkeypatch.setenv("RECLOSER_ALERT_WEBHOOK", url)
        found = await findings(ask=False)
    queues = fleet.queue, own(client, names.CONTROL_QUEUE), own(client, names.ALERT_QUEUE)
    faults = {"ask@absent:m", "store", "webhook at 127.0.0.1", *(f"queue {q}" for q in queues)}
    assert {subject for subject, level in found if level == "problem"} == faults
    assert ("ask@fake:revoked", "warning") in found  # its price
    assert provider.requests() == []

    monkeypatch.setenv("RECLOSER_STORE", str(tmp_path / "new"))
    monkeypatch.setenv("RECLOSER_ALERT_WEBHOOK", provider.url)
    await fleet.worker(alerts=[].append)

    async def only_keys_are_wrong():
        problems = {subject for subject, level in await findings(ask=True) if level == "problem"}
        return problems == {"ask@absent:m", "ask@fake:revoked"}

    await until(only_keys_are_wrong)


@pytest.fixture
def examine(tmp_path, monkeypatch, capsys):
    """Runs doctor with no server, and gives the first finding on each subject."""

    async def examine(code):
        (app := tmp_path / f"{unique('app').replace('-', '_')}.py").write_text(code)
        assert await doctor(str(app), "recloser", False, True) == 1
        return {each["subject"]: each for each in json.loads(capsys.readouterr().out)[::-1]}

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{closed.getsockname()[1]}")
        yield examine


async def test_doctor_goes_on_without_a_server(examine):
    found = await examine(APP)
    assert "cannot use the Temporal server" in found["server"]["text"]
    assert "ABSENT_BASE_URL is not set" in str(found)


@pytest.mark.parametrize("url", ["127.0.0.1/secret", "http://[secret]/", "http://127.0.0.1:secret"])
async def test_doctor_goes_on_after_a_malformed_webhook(examine, monkeypatch, url):
    monkeypatch.setenv("RECLOSER_ALERT_WEBHOOK", url)
    found = await examine(APP)
    assert found["webhook"]["text"].startswith("RECLOSER_ALERT_WEBHOOK: ")
    assert found["webhook"]["level"] == "problem"
    assert {"server", "ask@absent:m", "store"} <= found.keys()
    assert "secret" not in str(found)


@pytest.mark.parametrize(
    ("bound", "unpriced"),
    [
        ("", "warning"),
        ("per_workflow=Budget(usd=1)", "problem"),
        ("limits=[Limit('all', usd=1, per='month')]", "problem"),
        ("limits=[Limit('others', usd=1, per='month', routes='openai:*')]", "warning"),
    ],
)
async def test_doctor_looks_for_the_prices_of_a_covers_models(examine, bound, unpriced):
    levels = {"gpt-4o": "ok", "anthropic/claude-haiku-4-5": "ok", "local:priced": "ok"}
    levels |= {"openai-responses:gpt-4o": "ok"}
    levels |= {"local:new": unpriced, "litellm/local/new": unpriced, "backup": "warning"}
    found = await examine(f"""
from recloser import Budget, Cover, Limit, RecloserPlugin

cover = Cover.agents(fallbacks={list(levels)}, prices={{"priced": (1, 1)}})
plugin = RecloserPlugin({bound})
""")
    assert {name: found[f"covered model {name}"]["level"] for name in levels} == levels
