"""`recloser run` waits for an outage's end without repeating what a fallback does."""

from recloser.cli.serve.batch import Options, run_file
from recloser.cli.serve.calling import Calls
from recloser.memory import memory_guards
from recloser.testing import error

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


async def test_a_fallback_that_can_act_runs_once_for_a_row(app_and_rows, provider):
    app, rows = app_and_rows(APP, "first", "second")
    provider.script("a", lambda request: error(503) if request.text == "first" else "answered")
    options = Options(None, 1, None, retry_fallbacks=False, budget=None, wait="90s")

    assert await run_file("acting:reply", rows, options) == 0
    assert app.tickets == ["first"]
    assert [each.text for each in provider.requests()] == ["first", "second"]


def test_rows_to_observe_wait_for_an_outage_as_their_fallback_cannot_act():
    assert not Calls(None, memory_guards().observe, None, {}, "run").fallback_may_act
