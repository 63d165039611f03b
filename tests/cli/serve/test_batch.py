"""`recloser run` on a real server: a kill, an outage and a budget."""

import asyncio
import json
import sys
from collections import Counter

import pytest
from typer.testing import CliRunner

from recloser.cli.commands import app
from recloser.testing import answer, error, silence
from tests.fleet import unique, until

APP = """
from recloser import BreakerPolicy, Budget, Guard, Model

shout = Guard(
    {name!r},
    routes=[Model("fake:a", price=(0, 1000), max_tokens=100)],
    fallback=str.lower,
    budget=Budget(attempts=1),
    breaker=BreakerPolicy(cooldown=0.1),
)
"""
COMMAND = ["run", "shouting.py:shout", "rows.csv", "--output", "out.jsonl"]
IN_ORDER = [(n + 2, f"t{n}", f"ROW {n}") for n in range(8)]


@pytest.fixture
def run(tmp_path, monkeypatch, server, provider):
    (tmp_path / "shouting.py").write_text(APP.format(name=unique()))
    (tmp_path / "rows.csv").write_text("id,text\n" + "".join(f"t{n},Row {n}\n" for n in range(8)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    server.set_env(monkeypatch)

    async def run(*options):
        invoke = CliRunner().invoke
        return await asyncio.to_thread(invoke, app, [*COMMAND, *options], catch_exceptions=False)

    def written():
        lines = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
        return [(line["line"], line["id"], line["value"]) for line in lines]

    run.written = written
    yield run
    sys.modules.pop("shouting", None)


def shouted(request):
    return answer(request.text.upper(), usage=(1, 50))


async def test_a_killed_run_pays_again_only_for_its_call_in_flight(run, provider, server, tmp_path):
    provider.script("a", lambda request: silence() if request.text == "Row 1" else shouted)
    client, out = await server.connect(), tmp_path / "out.jsonl"
    running = "WorkflowType = 'recloser.call' AND ExecutionStatus = 'Running'"

    async def the_one_left():
        calls = [each async for each in client.list_workflows(running)]
        is_stuck = len(provider.requests()) == 8 and out.read_text().count("\n") == 7
        return is_stuck and len(calls) == 1 and client.get_workflow_handle(calls[0].id)

    process = await asyncio.create_subprocess_exec(sys.executable, "-m", "recloser", *COMMAND)
    try:
        left = await until(the_one_left)
    finally:
        process.kill()
        await process.wait()
    config = (await left.describe()).raw_description.execution_config
    assert config.workflow_execution_timeout.seconds == 840

    provider.script("a", shouted)
    ran = await run("--budget", "1")
    assert (ran.exit_code, run.written()) == (0, IN_ORDER)
    assert Counter(each.text for each in provider.requests()).most_common(2)[0] == ("Row 1", 2)
    assert len(provider.requests()) == 9
    assert "$0.5000 spent of" in ran.stderr  # eight answers, and the lost call's reservation
    assert (await left.describe()).status.name == "TERMINATED"


async def test_a_blip_is_sat_out_and_fallbacks_are_counted_and_run_again(run, provider):
    def all_but_one(request):
        return error(400, "No") if request.text == "Row 6" else shouted

    provider.script("a", *[error(503)] * 5, all_but_one)
    ran = await run()
    assert run.written() == [*IN_ORDER[:6], (8, "t6", "row 6"), IN_ORDER[7]]
    assert "waiting up to 90 s for fake:a" in ran.stderr
    assert "1 fallbacks: 1 bad_request" in ran.stderr

    provider.script("a", shouted)
    before = len(provider.requests())
    await run("--retry-fallbacks")
    assert (run.written(), len(provider.requests()) - before) == (IN_ORDER, 1)


async def test_a_budget_stops_parallel_calls_and_leaves_the_other_rows_undone(run, provider):
    provider.script("a", shouted)
    ran = await run("--budget", "0.32", "--concurrency", "8")
    assert (ran.exit_code, run.written(), len(provider.requests())) == (1, IN_ORDER[:5], 5)
    assert "3 not run" in ran.stderr
    assert "stopped: --budget leaves too little" in ran.stderr
