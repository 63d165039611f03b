"""`recloser run`: one call for each row of a file."""

import asyncio
import contextlib
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel
from temporalio.plugin import SimplePlugin
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter

from recloser.breakers.base.hints import adapter, described
from recloser.breakers.base.values import amount
from recloser.breakers.spec.routes import Activity
from recloser.breakers.views.pages import dollars
from recloser.cli.connection import connect
from recloser.cli.errors import CommandError
from recloser.cli.output import complain, say
from recloser.cli.rows import BadRow, Row, Source, read_rows
from recloser.cli.running import duration, load_app
from recloser.cli.serve.answers import Printed, Saved, saved
from recloser.cli.serve.begun import Begun
from recloser.cli.serve.calling import Calls
from recloser.cli.serve.dispatch import Dispatcher
from recloser.cli.serve.spending import BatchSpending, Meter
from recloser.cli.serve.summary import Summary, advice
from recloser.cli.tables import fold
from recloser.worker import App
from recloser.workflows.guard.guard import Guard, spec_of, with_companions


class Options(NamedTuple):
    key: str | None
    concurrency: int
    output: Path | None
    retry_fallbacks: bool
    budget: float | None
    wait: str


async def run_file(target: str, file: Source, options: Options) -> int:
    results, key = sys.stdout, options.key
    patience = 0.0 if options.wait == "0" else duration(options.wait, "--wait")
    if options.retry_fallbacks and options.output is None:
        raise CommandError("--retry-fallbacks needs the --output of an earlier run")
    # Whatever the app prints must not land among the results.
    with contextlib.redirect_stdout(sys.stderr), contextlib.ExitStack() as stack:
        app, guard = _load(target)
        if options.budget is not None:
            _check_budget(options.budget, guard)
        rows, arguments = _rows(guard, file)
        good = [row for row in rows if isinstance(row, Row)]
        answers: Printed | Saved = Printed(good, results)
        if options.output is not None:
            answers = stack.enter_context(saved(options.output, good, guard.name, key))
        stack.callback(answers.close)
        begun = Begun(answers.path, good, answers.kept)
        pending, summary = _to_do(rows, answers, begun, options.retry_fallbacks)
        spending = BatchSpending(options.budget, answers.usd, answers.book)
        meter = SimplePlugin("recloser-run", interceptors=[Meter(spending)])
        _stop_on_sigterm()
        plugins = [meter, app.plugin([guard])]
        async with connect(plugins=plugins, embedded="create", runtime=_quiet()) as connection:
            calls = Calls(connection.client, guard, key, arguments, answers.name)
            dispatcher = Dispatcher(
                calls, answers, begun, spending, summary, await calls.patience(patience)
            )
            began = time.monotonic()
            try:
                if options.output is not None:
                    await calls.end_earlier_runs()
                async with app.worker(connection.client, calls.queue):
                    await dispatcher.run(pending, options.concurrency)
            finally:
                for line in summary.lines(time.monotonic() - began):
                    say(line, sys.stderr)
            for status in await calls.troubles():
                say(advice(status), sys.stderr)
        if spending.budget is not None:
            say(
                f"{dollars(spending.spent)} spent of {dollars(spending.budget)} in --budget",
                sys.stderr,
            )
        if spending.shortfall:
            complain(f"stopped: {spending.shortfall}")
        if summary.tried_nothing:
            complain("no route was tried, so the rows that were run have only the fallback")
    return 1 if summary.unanswered or summary.tried_nothing or summary.ended < len(rows) else 0


def _to_do(
    rows: Sequence[Row | BadRow], answers: Printed | Saved, begun: Begun, retry_fallbacks: bool
) -> tuple[list[Row], Summary]:
    """The rows that need a call, and a summary that counts the others."""
    done = {
        number: line
        for number, line in answers.kept.items()
        if not (retry_fallbacks and line["source"] == "fallback")
    }
    summary = Summary(len(rows), done.values())
    pending = [row for row in rows if isinstance(row, Row) and row.line not in done]
    held = [row for row in pending if row.line in begun.rows]
    pending = [row for row in pending if row.line not in begun.rows]
    if answers.kept:
        say(f"resuming: {len(done)} rows are done, {len(pending)} to run", sys.stderr)
    doubt = (
        "it may have had its effect, on a route that is not idempotent. "
        f"To run it again, delete its line from {begun.path}"
    )
    for row in (*rows, *(BadRow(row.line, doubt) for row in held)):
        if isinstance(row, BadRow):
            summary.unanswered += 1
            say(f"line {row.line}: {row.problem}", sys.stderr)
    return pending, summary


def _check_budget(usd: float, guard: Guard[Any]) -> None:
    amount(usd, "--budget", positive=True)
    for route in (route for each in with_companions(guard) for route in spec_of(each).routes):
        if route.task_queue is not None or (isinstance(route, Activity) and route.fn is None):
            raise CommandError(
                f"--budget cannot bound route {route.name}, which another worker runs; "
                "give the guard a budget of its own instead"
            )


@cache
def _quiet() -> Runtime:
    """The SDK warns of each call that Ctrl-C ends, with its task token and raw bytes."""
    only_errors = TelemetryFilter(core_level="ERROR", other_level="ERROR")
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(only_errors)))


def _stop_on_sigterm() -> None:
    """As on Ctrl-C. Only the main thread can have signals."""
    if task := asyncio.current_task():
        with contextlib.suppress(RuntimeError):
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)


def _load(target: str) -> tuple[App, Guard[Any]]:
    name, _, wanted = target.rpartition(":")
    if not name or not wanted:
        raise CommandError(f"write the guard as APP:GUARD, such as app.py:triage, not {target!r}")
    app = load_app(name)
    guard = getattr(app.module, wanted, None)
    if not isinstance(guard, Guard):
        guard = next((each for each in app.guards if each.name == wanted), None)
    if guard is None:
        known = [label for label, each in vars(app.module).items() if isinstance(each, Guard)]
        raise CommandError(f"{name} has no guard {wanted!r}; it has: {', '.join(known) or 'none'}")
    return app, guard


def _rows(guard: Guard[Any], file: Source) -> tuple[list[Row | BadRow], dict[int, Any]]:
    """The rows as the file has them, and the guard's argument for each good one, by line."""
    kind = next(iter(spec_of(guard).takes), None)
    names: Sequence[str] = ()
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        names = list(kind.model_fields)
    elif is_dataclass(kind) or hasattr(kind, "__required_keys__"):
        names = list(kind.__annotations__)
    rows = read_rows(file, columns=names)
    if not rows:
        raise CommandError(f"{file} has no rows")
    spelled = {fold(name): name for name in names}
    arguments: dict[int, Any] = {}

    def as_argument(row: Row) -> Row | BadRow:
        value = row.value
        if names and isinstance(value, dict):
            value = {spelled.get(fold(name), name): each for name, each in value.items()}
        elif kind is str and isinstance(value, int | float) and not isinstance(value, bool):
            value = str(value)
        try:
            argument = value if kind is None else adapter(kind).validate_python(value)
        except ValueError as error:
            problem = f"it does not fit the guard's input: {described(error)}"
            if isinstance(value, dict) and not names:
                problem += f". Pick one of {', '.join(value)} with --field"
            return BadRow(row.line, problem)
        arguments[row.line] = argument
        return Row(row.line, value, row.extra)

    return [row if isinstance(row, BadRow) else as_argument(row) for row in rows], arguments
