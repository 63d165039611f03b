"""The command line, as a user runs it."""

import asyncio
import json
import os
import re
import signal
import socket
import sys
from dataclasses import dataclass
from importlib.metadata import version

import pytest
from temporalio.client import Client
from typer.testing import CliRunner

from recloser import Guard, Model
from recloser.cli.commands import app
from recloser.testing import error
from tests.fleet import unique, until

APP = """
import sys

from pydantic import BaseModel
from temporalio import activity, workflow
from recloser import Budget
from recloser import Guard
from recloser import Model

print("noise from the app")
if not workflow.unsafe.in_sandbox() and "pytest" not in sys.modules:
    left_open = open("buffered.txt", "w")
    left_open.write("written at the exit")

class Order(BaseModel):
    item: str
    count: int

@activity.defn
def total(order: Order) -> int:
    return order.count * len(order.item)

shout = Guard("shout", routes=[Model("fake:a")], fallback=str.lower, budget=Budget(attempts=1))
orders = Guard("orders", routes=[total])

@workflow.defn
class Flow:
    @workflow.run
    async def run(self, text: str) -> int:
        return (await orders.run(Order(item=text, count=2))).value
"""


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def results(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(tmp_path):
    (tmp_path / "app.py").write_text(APP)

    async def start(*args, **env):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("TEMPORAL_")}
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "recloser", *args),
            cwd=tmp_path,
            env={**inherited, "XDG_CONFIG_HOME": str(tmp_path), **env},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )

    async def cli(*args, **env):
        process = await start(*args, **env)
        out, err = await process.communicate()
        assert b"Traceback" not in err
        return Ran(process.returncode, out.decode(), err.decode())

    cli.start = start
    return cli


@pytest.fixture
def quick_cli(tmp_path, monkeypatch):
    """The same commands in this process, which spares each an interpreter's start."""
    (tmp_path / "app.py").write_text(APP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    async def cli(*args, **env):
        env = {name: None for name in os.environ if name.startswith("TEMPORAL_")} | env
        env["XDG_CONFIG_HOME"] = str(tmp_path)
        ran = await asyncio.to_thread(
            CliRunner().invoke, app, args, env=env, catch_exceptions=False
        )
        return Ran(ran.exit_code, ran.stdout, ran.stderr)

    yield cli
    sys.modules.pop("app", None)


async def test_run_answers_in_order_reports_bad_rows_and_keeps_its_breakers(
    cli, quick_cli, provider, tmp_path
):
    broke = error(402, "Insufficient Balance \x1b[31m")
    provider.script("a", lambda request: broke if request.text == "LAST" else request.text.upper())
    rows = ["Export of tickets", "", "Id;Text", "1;first", "2;too;many", "", "3;sécond", "4;LAST"]
    (tmp_path / "rows.csv").write_bytes("\r\n".join(rows).encode("utf-8-sig"))
    ran = await cli("run", "app.py:shout", "rows.csv", "--field", "text", "--concurrency", "1")
    answers = [(result["value"], result["source"]) for result in ran.results]
    assert answers == [("FIRST", "route"), ("SÉCOND", "route"), ("last", "fallback")]
    assert ran.code == 1
    assert "line 5:" in ran.err
    assert "4 rows" in ran.err
    assert (tmp_path / "buffered.txt").read_text() == "written at the exit"
    assert "\x1b[31m" not in ran.err + ran.out

    [status] = json.loads((await quick_cli("status", "--json")).out)
    assert (status["name"], status["state"]) == ("shout@fake:a", "open")
    reset = await quick_cli("reset", "sh*", "--reason", "paid")
    assert (reset.code, reset.out) == (0, "shout@fake:a: open -> closed\n")


async def test_run_gives_whole_rows_to_a_guard_that_takes_a_model(quick_cli, server, tmp_path):
    (tmp_path / "orders.csv").write_text("Item,COUNT\nabc,2\nx,many\n")
    ran = await quick_cli("run", "app:orders", "orders.csv", **server.env)
    assert [result["value"] for result in ran.results] == [6]
    assert "line 3: it does not fit the guard's input: count" in ran.err
    assert not (tmp_path / ".recloser").exists()


async def test_dev_serves_the_apps_workflows_and_other_commands_join_it(cli, quick_cli, tmp_path):
    dev = await cli.start("dev", "app.py", "--port", "0", "--ui-port", "0")
    try:
        while not (line := await dev.stdout.readline()).startswith(b"Serving"):
            assert line
        client = await Client.connect(re.search(r"127\.0\.0\.1:\d+", line.decode())[0])
        assert await client.execute_workflow("Flow", "abc", id="flow", task_queue="recloser") == 6

        async def is_listed():
            return "orders@total" in (await quick_cli("status")).out

        await until(is_listed)
    finally:
        dev.send_signal(signal.SIGINT)
        await dev.communicate()
    assert dev.returncode == 0
    assert (tmp_path / "buffered.txt").read_text() == "written at the exit"


async def test_mistakes_are_one_line_each(quick_cli, tmp_path, server):
    (tmp_path / "rows.txt").write_text("x\n")
    (tmp_path / "wrong.py").write_text("from recloser import Guard\nGuard('lost', routes=[])\n")
    here = server.env
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = {"TEMPORAL_ADDRESS": f"127.0.0.1:{closed.getsockname()[1]}"}
        port = str(taken.getsockname()[1])
        cases = [
            (["run", "app.py:shout", "absent.csv"], {}, "absent.csv"),
            (["run", "absent.py:shout", "rows.txt"], {}, "no file absent.py"),
            (["run", "app.py:whisper", "rows.txt"], {}, "it has: shout, orders"),
            (["worker", "wrong.py"], here, "line 2): ValueError: guard 'lost'"),
            (["dev", "app.py", "--port", port, "--ui-port", "0"], {}, port),
            (["status"], nowhere, "connection refused"),
            (["reset", "no such*"], here, "matches 'no such*'"),
            (["lock-out", "a@b", "--duration", "soon"], here, "--duration takes"),
            (["explain", "nobody"], here, "no workflow has the id"),
        ]
        runs = [await quick_cli(*args, **env) for args, env, _ in cases]
    for ran, (args, _, words) in zip(runs, cases, strict=True):
        [line] = [line for line in ran.err.splitlines() if "noise" not in line]
        assert (ran.code, words in line) == (1, True), (args, line)


async def test_an_operator_explains_shows_and_recovers(quick_cli, fleet, provider):
    cli = quick_cli
    provider.script("a", error(402, "Insufficient Balance [bold]now[/bold]"))
    guard = Guard(unique(), routes=[Model("fake:a")], park=600)
    await fleet.worker(guard)
    call = asyncio.create_task(fleet.call(guard, "x", id=guard.name))
    await until(lambda: fleet.breakers.parked(guard.name))
    here = fleet.server.env
    await fleet.status(f"{guard.name}@fake:a", state="open")
    parked = await cli("parked", guard.name, "--json", **here)
    shown = await cli("show", f"{guard.name}@fake:a", **here)
    assert [each["reason"] for each in json.loads(parked.out)] == ["no_credit"]
    assert "out of credit (HTTP 402)" in shown.out
    recovered = await cli("recover", guard.name, "answer", "--answer", "By hand", **here)
    assert (recovered.code, (await call).value) == (0, "By hand")
    explained = await cli("explain", guard.name, **here)
    assert "no_credit" in explained.out and "[bold]now[/bold]" in explained.out
    assert "Chain of 2 receipts verified" in explained.out
    await until(lambda: fleet.breakers.affected(f"{guard.name}@fake:a"))  # listings lag
    affected = await cli("affected", f"{guard.name}@fake:a", "--json", **here)
    assert [each["workflow_id"] for each in json.loads(affected.out)] == [guard.name]


async def test_the_demo_ends_by_itself_and_shows_a_saving(cli):
    ran = await cli("demo", "--json")
    without, guarded = json.loads(ran.out).values()
    assert guarded["tickets"] == without["tickets"]
    assert guarded["calls"] < without["calls"] / 2
    assert guarded["usd"] < without["usd"] / 2
    for words in ("simulated", "UI is at http://127.0.0.1", "breaker_open", "locked_out", "ALERT"):
        assert words in ran.err


async def test_commands_use_the_workers_codec_and_do_nothing_without_it(monkeypatch, own_server):
    async def recloser(*args, converter=""):
        monkeypatch.setenv("RECLOSER_DATA_CONVERTER", converter)
        return await asyncio.to_thread(CliRunner().invoke, app, args)

    own_server.set_env(monkeypatch)
    right = "tests.apps.coded:converter"
    assert "closed -> locked_out" in (await recloser("lock-out", "a@r", converter=right)).stdout

    async def is_refused():
        return "RECLOSER_DATA_CONVERTER" in (await recloser("status")).stderr

    await until(is_refused)
    for wrong in ("", "tests.apps.coded", "tests.apps.coded:Scrambler", "nowhere:converter"):
        ran = await recloser("lock-out", "b@r", converter=wrong)
        assert (ran.exit_code, "RECLOSER_DATA_CONVERTER" in ran.stderr) == (1, True)
    listed = json.loads((await recloser("status", "--json", converter=right)).stdout)
    assert [(each["name"], each["state"]) for each in listed] == [("a@r", "locked_out")]


def test_the_version_is_the_packages():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"recloser {version('recloser')}\n"
