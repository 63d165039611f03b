"""The table and the plot."""

import os
import platform
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from benchmarks.peers.matrix import Cell, Matrix
from benchmarks.peers.scenarios import SCENARIOS
from benchmarks.peers.systems import SYSTEMS
from benchmarks.peers.trial import Figures

Results = Mapping[Cell, Figures]

_BEGIN, _END = "<!-- table begins -->", "<!-- table ends -->"
_PLOT = "![Wasted requests and wrongly refused calls on four workers](images/peers.png)"
_PACKAGES = ("temporalio", "tenacity", "pybreaker", "litellm", "pydantic-ai-slim")


class Column(NamedTuple):
    title: str
    read: Callable[[Figures], float | None]
    format: str
    # How a peer's win here is named.
    win: str
    higher_wins: bool = False


_COLUMNS = (
    Column("Wasted requests", lambda figures: figures.wasted, ".0f", "requests"),
    Column("Wasted dollars", lambda figures: figures.wasted_usd, ".3f", "dollars"),
    Column("Usable answers", lambda figures: figures.usable, ".0f", "answers", higher_wins=True),
    Column("Wrongly refused", lambda figures: figures.refused, ".0f", "refusals"),
    Column("Seconds to return", lambda figures: figures.back_after, ".1f", "return"),
)


def table(matrix: Matrix, results: Results) -> str:
    header = ["Scenario", "System", *(column.title for column in _COLUMNS), "Peer wins on"]
    rows = [header, ["---", "---", *["---:"] * len(_COLUMNS), "---"]]
    for scenario in matrix.scenarios:
        calls = results[Cell(matrix.systems[0], scenario, matrix.workers[0])].calls
        title = f"{SCENARIOS[scenario].title}, {calls} calls"
        for system in matrix.systems:
            cells = [Cell(system, scenario, workers) for workers in matrix.workers]
            shown = [" / ".join(_shown(c, cell, results) for cell in cells) for c in _COLUMNS]
            wins = [c.win for c in _COLUMNS if any(_wins(c, cell, results) for cell in cells)]
            rows.append([title, SYSTEMS[system].title, *shown, ", ".join(wins)])
            title = ""
    lag = max(figures.lag for figures in results.values())
    versions = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    return "\n".join(
        [
            f"Figures are for {' / '.join(map(str, matrix.workers))} workers. "
            "One in bold beats recloser's.\n",
            *(f"| {' | '.join(row)} |" for row in rows),
            f"\n{matrix.rate} calls a second, seed {matrix.seed}, on {os.cpu_count()} cores "
            f"({platform.machine()}), Python {platform.python_version()},\n{versions}.",
            f"In the slowest run, 95% of calls made their first request within {lag:.2f} s.",
        ]
    )


def rewrite(page: Path, table: str) -> None:
    before, _, rest = page.read_text(encoding="utf-8").partition(_BEGIN)
    _, found, after = rest.partition(_END)
    if not found:
        raise SystemExit(f"{page} lacks the markers {_BEGIN} and {_END}")
    page.write_text(f"{before}{_BEGIN}\n{_PLOT}\n\n{table}\n{_END}{after}", encoding="utf-8")


def plot(matrix: Matrix, results: Results, path: Path) -> None:
    """Wasted requests beside wrong refusals on the largest fleet: one is the price of the other."""
    workers, scenarios = max(matrix.workers), matrix.scenarios
    figure = Figure(figsize=(1.4 + 1.5 * len(scenarios), 4.2), dpi=90, layout="constrained")
    figure.suptitle(f"Workers: {workers}. Shorter is better.", fontsize=10)
    grid = figure.subplots(2, len(scenarios), sharey=True, sharex="row", squeeze=False)
    titles = [SYSTEMS[system].title for system in matrix.systems]
    colours = ["#0969da" if system == "recloser" else "#afb8c1" for system in matrix.systems]
    for row, column in zip(grid, (_COLUMNS[0], _COLUMNS[3]), strict=True):
        row[0].set_ylabel(column.title)
        for axes, scenario in zip(row, scenarios, strict=True):
            cells = [Cell(system, scenario, workers) for system in matrix.systems]
            bars = axes.barh(titles, [column.read(results[cell]) for cell in cells], color=colours)
            axes.bar_label(bars, padding=2, fontsize=8)
            axes.set_title(SCENARIOS[scenario].title, fontsize=9, loc="left")
            axes.margins(x=0.25)
            axes.set_xticks([])
            axes.tick_params(length=0, labelsize=8)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
    grid[0][0].invert_yaxis()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def _shown(column: Column, cell: Cell, results: Results) -> str:
    value = column.read(results[cell])
    if value is None:
        return "never" if SCENARIOS[cell.scenario].outages else "–"
    return (
        f"**{value:{column.format}}**"
        if _wins(column, cell, results)
        else f"{value:{column.format}}"
    )


def _wins(column: Column, cell: Cell, results: Results) -> bool:
    """Whether a peer's figure, as printed, is better than recloser's."""
    baseline = results.get(cell._replace(system="recloser"))
    if baseline is None:
        return False
    theirs, ours = column.read(results[cell]), column.read(baseline)
    if theirs is None or ours is None:
        return theirs is not None
    return f"{theirs:{column.format}}" != f"{ours:{column.format}}" and (
        (theirs > ours) == column.higher_wins
    )
