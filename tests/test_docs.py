"""The docs' programs run, their links lead somewhere, and their diagram is the machine."""

import asyncio
import importlib
import inspect
import re
import runpy
import sys

import pytest

import recloser
from recloser.breakers.circuit.machine import TRANSITIONS
from recloser.cli.commands import app
from recloser.testing import answer
from tests.fleet import ROOT, Fleet, until

pytest_plugins = ["recloser.testing.fixtures"]

MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "examples/README.md", ROOT / "benchmarks/README.md"]
PAGES += MANUAL
PROGRAM = re.compile(r"```python\n# (\w+\.py)\n(.*?)```", re.S)
BILLING = '{"label": "billing", "confidence": 0.9}'
OUTPUTS = {
    "covered.py": "ConnectionError: the search is down\n",
    "stock.py": "kettle: 12 last night True connection\n",
    "drafts.py": "2 of 3 written, in 2 attempts\n",
    "quotes.py": "acme quoted\nacme quoted\nacme list price over_limit\nbolt quoted\n",
    "main.py": "['refunds take five days']\n",
    "maintenance.py": "locked_out\nclosed\n",
    "remembering.py": "My favourite tea is now rooibos.\nMy favourite tea is sencha.\n",
    "fields.py": "route last_count\nwarehouse error transient\n",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """An importable folder with every code block that begins with its file's name."""
    folder = tmp_path_factory.mktemp("manual")
    programs = {program for page in PAGES for program in PROGRAM.findall(page.read_text())}
    assert len(dict(programs)) == len(programs), "two pages give one file different code"
    for name, code in programs:
        (folder / name).write_text(code)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield folder
    for file in folder.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.fixture(scope="module")
async def dev(whole_server, folder):
    """One worker, in place of each page's `recloser dev`."""
    start, guards, models, tasks = map(
        importlib.import_module, ["app", "stock", "orders", "drafts"]
    )
    async with Fleet(whole_server) as fleet:
        fleet.queue = "recloser"
        served = start.triage, guards.stock, models.agent, tasks.write
        quotes = importlib.import_module("quotes")
        # A day might turn between two calls.
        limits = [quotes.daily.but(per=14600 * 86400.0)]
        await fleet.worker(
            *served, quotes.quote, limits=limits, workflows=[start.Ticket, tasks.Drafts]
        )
        yield fleet


@pytest.fixture
def run(dev, folder, provider, monkeypatch, capsys):
    monkeypatch.setenv("TEMPORAL_ADDRESS", dev.server.address)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.env("openai")["OPENAI_BASE_URL"])
    monkeypatch.setenv("RECLOSER_STORE", str(folder / "memory.sqlite"))
    provider.script("gpt-5.4-mini", BILLING)

    async def run(name):
        await asyncio.to_thread(runpy.run_path, str(folder / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_each_page_opens_with_a_program_that_is_run_here(page):
    opening = PROGRAM.findall(page.read_text().split("\n## ")[0])
    run_below = {"app.py", "orders.py", "history.py", "test_ticket.py"}
    assert opening
    assert opening[-1][0] in {*OUTPUTS, *run_below}


@pytest.mark.parametrize("name", OUTPUTS)
async def test_a_program_prints_what_its_page_says(run, name):
    assert await run(name) == OUTPUTS[name]


async def test_the_first_guard_answers_and_passes_over_a_locked_out_route(run, dev, provider):
    provider.script("claude-haiku-4-5", BILLING.replace("billing", "technical"))
    assert await run("ask.py") == "billing route []\nbilling\n"

    await dev.breakers.lock_out("support.triage@openai:gpt-5.4-mini")

    async def is_passed_over():
        return await run("ask.py") == "technical route ['locked_out']\ntechnical\n"

    await until(is_passed_over)


async def test_the_agent_gives_its_tools_result_to_the_model(run, provider):
    look_up = answer("", tool_calls=[("look_up_order", {"number": 7})])
    provider.script("gpt-5.4-mini", look_up, lambda asked: asked.body["messages"][-1]["content"])
    assert await run("orders.py") == "Order 7 has shipped\n"


async def test_each_attempt_is_an_activity_in_the_history(run):
    assert re.fullmatch(r"(warehouse\n)+last_count\n", await run("history.py"))


@pytest.mark.parametrize("module", ["test_app", "test_ticket"])
async def test_a_test_in_the_docs_passes(folder, module, request):
    [test] = [f for name, f in vars(importlib.import_module(module)).items() if name[:5] == "test_"]
    await asyncio.to_thread(test, *map(request.getfixturevalue, inspect.signature(test).parameters))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], path


def test_the_reference_names_every_export_and_command():
    words = set(re.findall(r"[\w-]+", (ROOT / "docs/reference.md").read_text()))
    commands = {each.name or each.callback.__name__ for each in app.registered_commands}
    assert {*recloser.__all__, *commands} <= words


def test_the_breakers_diagram_shows_every_transition():
    diagram = (ROOT / "docs/architecture.md").read_text().split("## The breaker")[1].split("```")[1]
    drawn = {
        (before, event): after
        for before, after, events in re.findall(r"(\w+) --> (\w+): (.*)", diagram)
        for event in events.split(", ")
    }
    from_any_state = ("reset", "lock_out")
    assert drawn == {move: to for move, to in TRANSITIONS.items() if move[1] not in from_any_state}
