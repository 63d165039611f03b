"""An operator's night in the stock Temporal UI, in Chromium.

CHROMIUM names the browser if it is not on PATH. To renew the pictures of the operator's guide:

    RECLOSER_SCREENSHOTS=docs/images pytest tests/test_ui.py
"""

import os
import shutil
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.async_api import async_playwright, expect
from temporalio import workflow

from recloser import BreakerPolicy, Budget, Guard, Model, Task
from recloser.testing import LocalServer, answer, error
from tests.fleet import until

CHROMIUM = shutil.which(os.environ.get("CHROMIUM") or "chromium")
PICTURES = os.environ.get("RECLOSER_SCREENSHOTS")
OFFLINE = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# The UI follows a link without loading itself again.
FOLLOW_LINK = """href => {
    const link = document.body.appendChild(Object.assign(document.createElement("a"), {href}));
    link.click();
    link.remove();
}"""
# Each frame is drawn on the CPU.
STOP_ANIMATIONS = """() => {
    const still = new CSSStyleSheet();
    still.replaceSync("* {animation: none !important; transition: none !important}");
    document.adoptedStyleSheets.push(still);
}"""
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH, or CHROMIUM set")
expect.set_options(timeout=30_000)

# Text with a URL in it is kept plain by other means than text with none, so there is one of each.
MARKUP = '[pay](/pay) ![logo](/logo.png) <a href="/pay">now</a> <img src="/logo.png"> *so* `it`'
LINKS = f"{MARKUP} `` http://127.0.0.1/pay"
MODEL = "claude-haiku-4-5"
if PICTURES:
    NAME, ROUTE = "support.triage", f"anthropic:{MODEL}"
    PASSING, LASTING = "Overloaded", "Your credit balance is too low to access the API."
else:
    NAME, ROUTE = 'support/"first line" [a](/b)', "small_model ![c](/d.png) http://127.0.0.1/e"
    PASSING, LASTING = f"Overloaded {MARKUP}", f"Your credit balance is too low {LINKS}"

guard = Guard(
    NAME,
    routes=[Model(f"anthropic:{MODEL}", name=ROUTE, price=(1, 5), max_tokens=100)],
    fallback=lambda text: "other",
    breaker=BreakerPolicy(cooldown=3000),  # no probe can end the outage during the test
)

# On the same account. None of them is called until the credit has run out.
OTHERS = [
    Guard(f"support.{name}", routes=[Model(f"anthropic:{MODEL}")], fallback=lambda text: "")
    for name in [
        "draft",
        "language",
        "redact",
        "route",
        "sentiment",
        "summary",
        "tags",
        "title",
        "urgency",
    ][: None if PICTURES else 2]
]
GUARDS = 1 + len(OTHERS)


@workflow.defn(sandboxed=False)
class Ticket:
    @workflow.run
    async def run(self, text: str) -> str:
        async with Task(Budget(usd=0.05, time=60)):
            return (await guard.run(text)).value


class Operator:
    def __init__(self, page, url):
        self.page, self.url = page, url

    async def search(self, query, count=1):
        url = f"{self.url}/namespaces/default/workflows?{urlencode({'query': query})}"
        if self.page.url.startswith(self.url):
            await self.page.evaluate(FOLLOW_LINK, url)
        else:
            await self.page.goto(url)
            await self.page.evaluate(STOP_ANIMATIONS)
        await expect(self.page.get_by_role("heading", name=f"{count} Workflow")).to_be_visible()

    async def open(self, workflow_id):
        await self.page.get_by_role("link", name=workflow_id, exact=True).click()

    async def details(self, *phrases):
        await self.page.get_by_role("tab", name="User Metadata").click()
        current = self.page.frame_locator("iframe").last.locator("main")
        for phrase in phrases:
            await expect(current).to_contain_text(phrase)
        await self.sees_only_text()

    async def sees_only_text(self):
        """The UI renders each piece of Markdown in a frame of its own."""
        frames = await self.page.locator("iframe").all()
        assert frames
        for frame in frames:
            rendered = frame.content_frame.locator("main")
            await expect(rendered).not_to_be_empty()
            assert await rendered.locator("a, img, em").count() == 0
            assert "\\" not in await rendered.inner_text()

    async def picture(self, name, height):
        if PICTURES:
            await self.page.mouse.move(0, 0)
            await self.page.wait_for_timeout(1000)  # for fades, and for frames to take their size
            clip = {**await self.page.locator("main").bounding_box(), "height": height}
            await self.page.screenshot(path=Path(PICTURES, f"ui-{name}.png"), clip=clip)


@pytest.fixture
async def server():
    async with LocalServer(ui=True) as server:
        yield server


@pytest.fixture
async def operator(server):
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE) as browser,
    ):
        page = await browser.new_page(
            viewport={"width": 1440, "height": 1200}, timezone_id="UTC", reduced_motion="reduce"
        )
        yield Operator(page, server.ui_url)


async def test_an_operator_finds_an_outage_reads_it_and_ends_it(fleet, provider, operator):
    page, breaker = operator.page, f"{NAME}@{ROUTE}"
    good, empty = answer("billing", usage=(1500, 5)), answer(usage=(1500, 0))
    provider.script(MODEL, *[good] * 5, empty, error(529, PASSING), error(400, LASTING))
    alerts = []
    await fleet.worker(guard, *OTHERS, workflows=[Ticket], alerts=[lambda a: alerts.append(a)])
    await fleet.calls(guard, 5)
    await fleet.client.execute_workflow(
        Ticket.run, "I was charged twice", id="ticket-4711", task_queue=fleet.queue
    )
    await fleet.calls(guard, 8, at_once=4)
    await fleet.status(breaker, lambda status: status.totals.refused == 8, state="open")

    for other in OTHERS:
        assert (await fleet.call(other, "text")).source == "fallback"
    assert len(provider.requests()) == 5 + 3
    for other in OTHERS:
        await fleet.status(f"{other.name}@anthropic:{MODEL}", state="open")
    await until(lambda: alerts)

    await operator.search("RecloserState = 'open' AND ExecutionStatus = 'Running'", GUARDS + 1)
    await operator.picture("find", 560)
    await operator.open(f"breaker:{breaker}")
    await operator.details(
        "OPEN since",
        "Cause: no_credit",
        "The account is out of credit (HTTP 400)",
        "Callers get: the fallback",
        "What to do: Add credit",
        "$0.0015 wasted on failed attempts; 8 calls spared",
        '{"reason": "why"',
    )
    await operator.picture("breaker", 1130)

    await operator.search("WorkflowType = 'recloser.provider'")
    await operator.open("provider:anthropic")
    await operator.details("OPEN since", f"Routes: {GUARDS}", f"{breaker}: open: no_credit")
    await operator.picture("provider", 1130)

    provider.script(MODEL, good)
    await page.get_by_role("button", name="More Actions").click()
    await page.get_by_role("menuitem", name="Send a Signal").click()
    dialog = page.get_by_role("dialog")
    await dialog.get_by_role("button", name="Select a signal").click()
    await dialog.get_by_role("listbox").get_by_text("reset", exact=True).click()
    await dialog.get_by_role("textbox").last.fill(
        '{"reason": "credit added", "operator": "on-call"}'
    )
    await operator.picture("signal", 860)
    await dialog.get_by_role("button", name="Submit").click()

    async def traffic_is_back():
        return all([(await fleet.call(e, "text")).source == "route" for e in (guard, *OTHERS)])

    await fleet.status(breaker, state="closed")
    await until(traffic_is_back)
    await page.get_by_role("tab", name="Memo").click()  # coming back asks for the details anew
    await operator.details("CLOSED since", "open to closed (reset by on-call: credit added)")
    await until(lambda: alerts[-1].kind == "closed")
    assert [(each.kind, each.name, len(each.guards)) for each in alerts] == [
        ("opened", "provider:anthropic", GUARDS),
        ("closed", "provider:anthropic", GUARDS),
    ]

    details = page.frame_locator("iframe").last
    shown = await details.locator("code", has_text="RecloserFallback").inner_text()
    await operator.search(f"{shown} AND WorkflowType = 'Ticket'")
    await operator.open("ticket-4711")
    # The timeline names the route at three attempts and two waits.
    await expect(page.get_by_role("button", name=ROUTE)).to_have_count(5)
    await operator.details(
        "answered by the fallback, degraded", PASSING, LASTING, "Budget: 60 s, $0.05"
    )
    await operator.picture("task", 1060)
