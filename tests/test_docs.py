"""The docs' programs run, their links lead somewhere, and their diagram is the machine."""

import asyncio
import json
import os
import re
import sys

import pytest

import recloser
from recloser.breakers.machine import TRANSITIONS
from recloser.cli.commands import app
from recloser.testing import LocalServer
from tests.fleet import ROOT, Fleet

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]
BILLING = '{"label": "billing", "confidence": 0.9}'


@pytest.fixture
def run(tmp_path, provider):
    """Runs Python in a folder that has every code block that begins with its file's name."""
    for page in PAGES:
        for name, code in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", page.read_text(), re.S):
            (tmp_path / name).write_text(code)

    async def run(*args, **env):
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            *args,
            cwd=tmp_path,
            env=os.environ | provider.env("openai") | env,
            stdout=asyncio.subprocess.PIPE,
        )
        output = (await process.communicate())[0].decode()
        assert process.returncode == 0, output
        return output

    return run


async def test_the_readme_and_getting_started_work_as_written(run, provider, tmp_path):
    provider.script("gpt-5.4-mini", BILLING)
    provider.script("claude-haiku-4-5", BILLING.replace("billing", "technical"))
    (tmp_path / "tickets.txt").write_text("I want a refund\n")
    async with LocalServer() as server, Fleet(server) as fleet:
        here = {"TEMPORAL_ADDRESS": server.address}
        line = await run("-m", "recloser", "run", "app.py:triage", "tickets.txt", **here)
        assert json.loads(line)["route"] == "openai:gpt-5.4-mini"

        fleet.queue = "recloser"
        await fleet.spawn(str(tmp_path / "app.py"), **provider.env("openai"))
        await fleet.breakers.lock_out("support.triage@openai:gpt-5.4-mini")
        assert await run("ask.py", **here) == "technical route ['locked_out']\ntechnical\n"


async def test_the_existing_worker_works_as_written(run, server):
    assert await run("main.py", TEMPORAL_ADDRESS=server.address) == "['refunds take five days']\n"


async def test_the_test_in_the_docs_passes(run):
    output = await run("-m", "pytest", "-q", "test_app.py", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert "1 passed" in output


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
