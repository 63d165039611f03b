"""Runs tasks while workers, servers and breakers are killed. Exits 1 if a check fails."""

import argparse
import asyncio
import itertools
import os
import shutil
import tempfile
import textwrap
import time
from contextlib import AsyncExitStack
from pathlib import Path

from temporalio.runtime import Runtime, TelemetryConfig

from benchmarks.chaos import checks, counts, features, limits, traffic
from benchmarks.chaos.checks import Finding
from benchmarks.chaos.faults import LOCKED, ORPHANED, Saboteur
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.forms import FULL, SHORT, Form
from benchmarks.chaos.provider import Weather
from benchmarks.chaos.record import Record
from benchmarks.chaos.waiting import is_locked_out
from benchmarks.options import positive
from benchmarks.postgres import PostgresServer, find_binaries
from recloser import Breakers, RecloserPlugin
from recloser.testing import LocalServer, ServerError

_WORKERS = 3
_SHOWN_PROBLEMS = 10
_PROGRESS_SECONDS = 60


async def run(form: Form, seed: int, folder: Path, postgres: Path, record: Record) -> list[Finding]:
    weather = Weather(seed, record)
    async with AsyncExitStack() as stack:
        provider = stack.enter_context(weather.provider())
        database = stack.enter_context(PostgresServer(postgres))
        server = await stack.enter_async_context(LocalServer(database=folder / "temporal.db"))
        client = await server.connect(plugins=[RecloserPlugin()])
        breakers = Breakers(client)
        env = {
            **provider.env("chaos"),
            "CHAOS_CAP": str(form.cap),
            "RECLOSER_STORE": database.url(),
        }
        fleet = Fleet(client, env, folder, record)
        stack.push_async_callback(fleet.close)
        await asyncio.gather(*(fleet.add() for _ in range(_WORKERS)))
        for name in (LOCKED, ORPHANED):
            await breakers.lock_out(name, reason="chaos")
            if not await is_locked_out(breakers, name):
                raise RuntimeError(f"{name} could not be locked out")

        stack.callback(asyncio.create_task(_show_progress(form, record)).cancel)
        saboteur = Saboteur(form, server, database, client, fleet, record)
        async with asyncio.TaskGroup() as group:
            sabotage = group.create_task(saboteur.run(seed))
            await traffic.run_tasks(client, form, seed, record, sabotage.done)
            if record.is_stuck:
                sabotage.cancel()
                return [checks.tasks_ended(record)]
        weather.calm = True
        await traffic.await_recovery(client, form, record)
        return [
            checks.faults_happened(record, fleet.crashed),
            checks.tasks_ended(record),
            checks.budgets_held(record),
            limits.cap_held(record, form.cap),
            limits.pace_held(record),
            checks.deadlines_held(record),
            features.answers_are_real(record),
            features.covers_held(record),
            features.streams_held(record),
            features.memories_held(record, features.read_memories(database.url())),
            await checks.lock_outs_held(record, breakers),
            await checks.nothing_wedged(client),
            await counts.counts_held(record, breakers),
        ]


async def _show_progress(form: Form, record: Record) -> None:
    for minute in itertools.count(1):
        before = len(record.endings)
        await asyncio.sleep(_PROGRESS_SECONDS)
        ended, failed = len(record.endings), len(record.endings) - len(record.bills())
        print(
            f"minute {minute}: {ended} of {form.tasks} tasks have ended, {failed} of them badly; "
            f"{(ended - before) / _PROGRESS_SECONDS:.1f} a second",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--short", action="store_true", help=f"{SHORT.tasks} tasks, as in CI")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tasks", type=positive, help=f"{FULL.tasks} by default")
    args = parser.parse_args()
    form, record = SHORT if args.short else FULL, Record()
    if (postgres := find_binaries()) is None:
        raise SystemExit("Error: this needs PostgreSQL's server. Install it, with initdb on PATH.")
    os.environ.setdefault("GOGC", "400")  # the server trades memory for CPU
    # The SDK would log every call that finds the server away.
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=None)))
    folder, began = Path(tempfile.mkdtemp(prefix="recloser-chaos-")), time.monotonic()
    try:
        findings = asyncio.run(
            run(form.of(args.tasks or form.tasks), args.seed, folder, postgres, record)
        )
    except ServerError as error:
        raise SystemExit(f"Error: {error}") from None

    print(f"\nSeed {args.seed}: {len(record.orders)} tasks in {time.monotonic() - began:.0f} s")
    for claim, evidence, problems in findings:
        print(f"{'FAIL' if problems else 'ok':<6}{claim}\n{textwrap.indent(evidence, ' ' * 8)}")
        for problem in problems[:_SHOWN_PROBLEMS]:
            print(f"      ! {problem}")
        if len(problems) > _SHOWN_PROBLEMS:
            print(f"      ! and {len(problems) - _SHOWN_PROBLEMS} more")
    if any(finding.problems for finding in findings):
        raise SystemExit(f"The workers' logs and the server's database are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
