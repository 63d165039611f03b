"""Alerts, from a breaker's change of state to the sink."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from temporalio import activity

from recloser import Alert, BreakerPolicy, Guard, Model, Webhook
from recloser.testing import error
from tests.apps.outage import make_guard
from tests.fleet import Fleet, event_types, unique, until

BROKE = error(402, "Insufficient Balance <!channel> <http://example.invalid|pay>")


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.send_header("Location", "/moved")
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.statuses = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/secret-token"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def lone(**options):
    return Guard(unique(), routes=[Model("fake:a")], fallback=lambda text: "", **options)


async def test_an_outage_over_three_workers_is_two_alerts_though_one_is_killed(
    provider, hook, own_server
):
    provider.script("a", error(503))
    provider.script("b", "fine")
    guard = make_guard(unique(), cooldown=1)
    name = f"{guard.name}@fake:a"
    async with Fleet(own_server) as fleet:
        [doomed] = await fleet.spawn(
            "tests/apps/outage.py", GUARD=guard.name, COOLDOWN="1", RECLOSER_ALERT_WEBHOOK=hook.url
        )
        for _ in range(2):
            await fleet.worker(guard, alerts=hook.url)
        handle = fleet.client.get_workflow_handle(f"breaker:{name}")

        async def delivered(count):
            return (await event_types(handle)).count("ACTIVITY_TASK_COMPLETED") >= count

        await fleet.calls(guard, 9, at_once=9)
        await until(lambda: delivered(1))
        await fleet.kill(doomed)
        await fleet.calls(guard, 9, at_once=9)
        provider.script("a", "healed")

        async def healed():
            await asyncio.sleep(0.5)  # the cooldown has grown, and calls within it show nothing
            await fleet.call(guard, "text")
            return (await fleet.breakers.status(name))[0].state == "closed"

        await until(healed)
        await until(lambda: delivered(2))
    assert [post["kind"] for post in hook.posts] == ["opened", "closed"]


async def test_delivery_is_retried_under_one_id_and_spares_the_sinks_that_have_it(
    fleet, provider, hook, caplog
):
    provider.script("a", BROKE)
    received, hook.statuses = [], [500]

    @activity.defn
    async def page(alert: Alert) -> None:
        received.append(alert)

    guard = lone()
    await fleet.worker(guard, alerts=[hook.url, page])
    await fleet.call(guard, "x")
    await until(lambda: len(hook.posts) == 2)
    [alert] = received
    assert [post["id"] for post in hook.posts] == [alert.id] * 2
    assert (alert.kind, alert.reason) == ("opened", "no_credit")
    assert caplog.text.count(alert.text) == 1
    history = await fleet.client.get_workflow_handle(f"breaker:{alert.name}").fetch_history()
    assert "secret-token" not in caplog.text + str(list(history.events))


async def test_a_dead_sink_holds_up_nothing_and_gets_its_alerts_in_order(fleet, provider):
    provider.script("a", BROKE)
    tried, healthy, mended, is_down = [], [], [], True

    def broken(text: str) -> None:
        tried.append(text)
        if is_down:
            raise OSError("down")
        mended.append(text)

    guard = lone()
    await fleet.worker(guard, alerts=[broken, healthy.append])
    await fleet.call(guard, "x")
    await until(lambda: tried)
    [effect] = await fleet.breakers.reset(f"{guard.name}@fake:a")
    assert effect.state == "closed"
    await until(lambda: len(healthy) == 2)
    is_down = False
    await until(lambda: len(mended) == 2)
    assert [alert.kind for alert in healthy] == ["opened", "closed"]
    assert mended == [alert.text for alert in healthy]


async def test_an_alert_that_a_sink_keeps_rejecting_does_not_block_later_ones(
    fleet, provider, monkeypatch
):
    monkeypatch.setattr("recloser.activities.alerts.delivery._REJECTED_AFTER", 0)
    provider.script("a", BROKE)
    guard, taken = lone(), []

    def choosy(alert: Alert) -> None:
        if alert.kind == "opened":
            raise ValueError("too long")
        taken.append(alert.kind)

    await fleet.worker(guard, alerts=choosy)
    await fleet.call(guard, "x")
    await fleet.status(f"{guard.name}@fake:a", state="open")
    await fleet.breakers.reset(f"{guard.name}@fake:a")
    assert await until(lambda: taken) == ["closed"]


async def test_a_worker_with_no_sinks_leaves_alerts_to_one_that_has(fleet, provider):
    provider.script("a", "")  # each guard's own trouble, so that each has an alert
    guards, received = [lone(breaker=BreakerPolicy(failures=1)) for _ in range(8)], []
    await fleet.worker(*guards)
    await fleet.worker(*guards, alerts=received.append)
    await asyncio.gather(*(fleet.call(guard, "x") for guard in guards))
    await until(lambda: len(received) == len(guards))
    assert {alert.guard for alert in received} == {guard.name for guard in guards}


async def test_slack_gets_plain_text_and_many_keys_are_one_alert(fleet, provider, hook):
    provider.script("a", BROKE)
    guard = lone()
    await fleet.worker(guard, alerts=Webhook(hook.url, format="slack"))
    await asyncio.gather(*(fleet.call(guard, "x", key=f"tenant {n}") for n in range(2)))
    [post] = await until(lambda: hook.posts)
    assert post["text"].startswith(f"2 keys of {guard.name}@fake:a opened")
    assert "<" not in json.dumps(post)
    assert post["blocks"][0]["text"]["type"] == "plain_text"


@pytest.mark.parametrize("status", [301, 302, 303, 307])
def test_a_redirect_is_no_delivery(hook, status):
    hook.statuses.append(status)
    alert = Alert(id="1", kind="task", name="n", guard="g", at=0, reason="r", text="t")
    with pytest.raises(ConnectionError, match=str(status)):
        Webhook(hook.url)(alert)
