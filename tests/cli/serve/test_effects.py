"""`recloser run` waits for an outage's end without repeating what a fallback does."""

import sys

from recloser.cli.rows import Source
from recloser.cli.serve.batch import Options, run_file
from recloser.testing import error
from tests.fleet import unique

APP = """
from datetime import timedelta

from temporalio import activity, workflow

from recloser import Budget, Guard, Model

tickets = []


@activity.defn
async def open_ticket(text: str) -> str:
    tickets.append(text)
    return "a person will answer"


async def to_a_person(text: str) -> str:
    limit = timedelta(minutes=5)
    return await workflow.execute_activity(open_ticket, text, start_to_close_timeout=limit)


reply = Guard({name!r}, routes=[Model("fake:a")], fallback=to_a_person, budget=Budget(attempts=1))
"""


async def test_a_fallback_that_can_act_runs_once_for_a_row(tmp_path, monkeypatch, server, provider):
    (tmp_path / "ticketing.py").write_text(APP.format(name=unique()))
    (rows := tmp_path / "rows.csv").write_text("text\nfirst\nsecond\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    server.set_env(monkeypatch)
    monkeypatch.setattr("recloser.cli.serve.batch._stop_on_sigterm", lambda: None)
    provider.script("a", lambda request: error(503) if request.text == "first" else "answered")
    options = Options(None, 1, None, retry_fallbacks=False, budget=None, wait="90s")

    assert await run_file("ticketing:reply", Source(rows), options) == 0
    assert sys.modules.pop("ticketing").tickets == ["first"]
    assert [each.text for each in provider.requests()] == ["first", "second"]
