"""`recloser run` repeats no row that may have had its effect."""

import asyncio
import contextlib

import pytest

from recloser.cli.errors import CommandError
from recloser.cli.rows import Row
from recloser.cli.serve.answers import saved
from recloser.cli.serve.batch import Options, run_file
from recloser.cli.serve.begun import Begun
from tests.fleet import until

APP = """
import asyncio

from temporalio import activity

from recloser import Activity, Guard

sent, stuck = [], []


@activity.defn
async def send(text: str) -> str:
    sent.append(text)
    if text == "fails":
        raise ConnectionResetError
    if text == "hangs" and not stuck:
        stuck.append(text)
        await asyncio.Event().wait()
    return text


mail = Guard({name!r}, routes=[Activity(send, idempotent=False)], fallback=str.upper)
"""


def rows_of(*texts):
    return [Row(line, text, {}) for line, text in enumerate(texts, start=1)]


def test_a_listed_row_is_followed_as_it_moves_or_leaves_and_returns(tmp_path):
    out, rows = tmp_path / "out.jsonl", rows_of(*"abc")
    Begun(out, rows, {}).add(rows[1])
    assert not Begun(out, rows_of(*"ac"), {}).rows
    assert list(Begun(out, rows_of(*"xyabc"), {}).rows) == [4]


def test_the_list_ends_with_an_answer_or_with_the_output(tmp_path):
    out, rows = tmp_path / "out.jsonl", rows_of(*"ab")
    for row in rows:
        Begun(out, rows, {}).add(row)
    assert list(Begun(out, rows, {1: {"source": "route"}}).rows) == [2]
    with saved(out, rows, "g", None):
        assert not Begun(out, rows, {}).rows


@pytest.mark.parametrize("text", ["{", "{}", "3"])
def test_a_spoilt_list_is_refused(tmp_path, text):
    (tmp_path / "out.recloser-begun").write_text(text)
    with pytest.raises(CommandError, match="recloser-begun"):
        Begun(tmp_path / "out", rows_of("a"), {})


async def test_a_resumed_run_repeats_no_effect_until_told_to(app_and_rows, tmp_path, capsys):
    mailing, rows = app_and_rows(APP, "works", "fails", "hangs", "last")
    options = Options(None, 1, tmp_path / "out.jsonl", retry_fallbacks=True, budget=None, wait="0")

    first = asyncio.create_task(run_file("acting:mail", rows, options))
    await until(lambda: mailing.stuck)
    first.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await first
    assert await run_file("acting:mail", rows, options) == 1
    assert mailing.sent == ["works", "fails", "hangs", "last"]
    assert "line 4: it may have had its effect" in capsys.readouterr().err

    (tmp_path / "out.jsonl.recloser-begun").unlink()
    assert await run_file("acting:mail", rows, options) == 0
    assert mailing.sent[4:] == ["fails", "hangs"]
