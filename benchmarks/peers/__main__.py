"""recloser beside its peers. Saves each trial and prints tables; ../README.md has the method."""

import argparse
import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.options import positive
from benchmarks.peers import report, runner
from benchmarks.peers.measure import load, path_of
from benchmarks.peers.scenarios import ALL, SHORT
from benchmarks.peers.systems import SYSTEMS
from benchmarks.peers.timetable import Job, timetable
from recloser.folder import FOLDER, make_private
from recloser.testing import ServerError

_ROOT = Path(__file__).parents[2]


def main(argv: Sequence[str] | None = None, root: Path = _ROOT) -> None:
    args = _arguments(argv)
    folder = root / FOLDER / ("peers-short" if args.short else "peers")
    chosen = SHORT if args.short else ALL
    scenarios = [each for each in chosen if not args.cells or each.cell in args.cells]
    systems = [name for name in SYSTEMS if not args.systems or name in args.systems]
    jobs = [Job(name, scenario) for scenario in scenarios for name in systems]
    due = list(report.unfit(jobs, load(folder))) if args.resume else jobs
    if due and not args.saved:
        make_private(root / FOLDER)
        _run(due, folder, args.busy / 100 * (os.cpu_count() or 1))

    results = load(folder)
    unfit = report.unfit(jobs, results)
    if all(job.key in results for job in jobs):
        print(tables := report.tables(scenarios, systems, results))
    if unfit:
        reasons = "".join(f"\n  {' '.join(job.key)} {why}" for job, why in unfit.items())
        advice = "Add --resume, on an idle machine, to run only these again."
        raise SystemExit(f"This run cannot be published:{reasons}\n{advice}")
    if args.write:
        report.rewrite(root / "benchmarks/README.md", f"{tables}\n{report.machine()}")


def _run(jobs: Sequence[Job], folder: Path, cores: float) -> None:
    for job in jobs:  # or an earlier run's figures would stand in for a trial that fails
        path_of(folder, *job.key).unlink(missing_ok=True)
    starts = timetable(jobs, cores)
    seconds = max(start + job.seconds for job, start in starts.items())
    print(f"{len(jobs)} trials take {seconds} s, once the systems have started", file=sys.stderr)
    try:
        asyncio.run(runner.run(starts, folder))
    except ServerError as error:
        raise SystemExit(f"Error: {error}") from None


def _arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS)
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--cells", nargs="+", choices=dict.fromkeys(each.cell for each in ALL))
    part.add_argument("--short", action="store_true", help="a few trials, saved apart")
    again = parser.add_mutually_exclusive_group()
    again.add_argument("--resume", action="store_true", help="run only what is missing or lagged")
    again.add_argument("--saved", action="store_true", help="run nothing; report what is saved")
    parser.add_argument("--busy", type=positive, default=85, help="percent of the CPU to plan for")
    parser.add_argument("--write", action="store_true", help="put the tables in the README")
    args = parser.parse_args(argv)
    if args.write and (args.short or args.cells or args.systems):
        parser.error("--write takes every trial: no --short, --cells or --systems")
    return args


if __name__ == "__main__":
    main()
