"""The tables, and the check that a run must pass to be published."""

import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import fmean, geometric_mean, stdev

from benchmarks.peers.measure import LONGEST_LAG, Figures, Results
from benchmarks.peers.scenarios import PLAIN, Scenario
from benchmarks.peers.systems import REFERENCE, SYSTEMS
from benchmarks.peers.timetable import Job

# Each seed's figures, by a cell's title and then by a system's name.
Cells = Mapping[str, Mapping[str, Sequence[Figures]]]

_BEGIN, _END = "<!-- table begins -->", "<!-- table ends -->"
_PACKAGES = ("temporalio", "tenacity", "pybreaker", "litellm", "pydantic-ai-slim")


def unfit(jobs: Iterable[Job], results: Results) -> dict[Job, str]:
    """The trials that cannot be published, each with the reason."""
    reasons = {}
    for job in jobs:
        if (figures := results.get(job.key)) is None:
            reasons[job] = "has no result"
        elif figures.is_late:
            reasons[job] = f"lagged by {figures.lag:.2f} s, where {LONGEST_LAG:g} s is allowed"
    return reasons


def tables(scenarios: Sequence[Scenario], systems: Sequence[str], results: Results) -> str:
    cells: dict[str, dict[str, list[Figures]]] = {}
    for scenario in scenarios:
        for name in systems:
            row = cells.setdefault(scenario.title, {})
            row.setdefault(name, []).append(results[name, scenario.key])
    plain = {each.title: cells[each.title] for each in PLAIN if each.title in cells}
    parts = [_summary(plain, cells, systems)] if plain and REFERENCE in systems else []
    lag = max(each.lag for row in cells.values() for seeds in row.values() for each in seeds)
    return "\n\n".join(
        [
            *parts,
            "Each figure is wasted + refused, as means over the seeds, then the standard deviation "
            "of their sum.\nA row's lowest sum is in bold, among the systems that answered most.",
            _details(cells, systems),
            f"In the slowest trial, 95% of calls made their first request within {lag:.2f} s.",
        ]
    )


def machine() -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    cores = f"{os.cpu_count()} cores ({platform.machine()})"
    return f"Measured on {cores} with Python {platform.python_version()},\n{versions}."


def rewrite(page: Path, text: str) -> None:
    before, _, rest = page.read_text(encoding="utf-8").partition(_BEGIN)
    _, found, after = rest.partition(_END)
    if not found:
        raise SystemExit(f"{page} lacks the markers {_BEGIN} and {_END}")
    page.write_text(f"{before}{_BEGIN}\n{text}\n{_END}{after}", encoding="utf-8")


def _summary(plain: Cells, cells: Cells, systems: Sequence[str]) -> str:
    rows = []
    for name in systems:
        ratios = {title: _ratio(row[name], row[REFERENCE]) for title, row in plain.items()}
        worst = max(ratios, key=ratios.__getitem__)
        figures = [each for row in cells.values() for each in row[name]]
        rows.append(
            [
                SYSTEMS[name].title,
                f"{geometric_mean(ratios.values()):.2f}",
                "" if name == REFERENCE else f"{ratios[worst]:.2f} ({worst})",
                f"{sum(each.wasted_usd for each in figures):.2f}",
                f"{sum(each.unanswered for each in figures)}",
            ]
        )
    header = ["System", "Cost of an outage", "At worst", "Dollars wasted", "No usable answer"]
    return (
        f"The cost is a ratio to that of {SYSTEMS[REFERENCE].title}: the geometric mean over "
        f"{len(plain)} plain outages, and the worst of them.\nThe last two columns are totals over "
        f"every trial, the cases included.\n\n{_table(header, rows)}"
    )


def _details(cells: Cells, systems: Sequence[str]) -> str:
    rows = []
    for title, row in cells.items():
        ranks = {name: (_unanswered(seeds), _cost(seeds)) for name, seeds in row.items()}
        best = min(ranks.values())
        rows.append([title, *(_shown(row[name], ranks[name] == best) for name in systems)])
    return _table(["", *(SYSTEMS[name].title for name in systems)], rows)


def _shown(seeds: Sequence[Figures], is_best: bool) -> str:
    wasted, refused = fmean(each.wasted for each in seeds), fmean(each.refused for each in seeds)
    digits = 1 if wasted + refused < 10 else 0
    text = f"{wasted:.{digits}f}+{refused:.{digits}f}"
    text = f"**{text}**" if is_best else text
    if len(seeds) > 1:
        text += f" ±{stdev(each.cost for each in seeds):.{digits}f}"
    return f"{text}, {lost:.1f} unanswered" if (lost := _unanswered(seeds)) else text


def _cost(seeds: Sequence[Figures]) -> float:
    return fmean(each.cost for each in seeds)


def _ratio(seeds: Sequence[Figures], reference: Sequence[Figures]) -> float:
    """A trial that lagged can miss its outage altogether. It counts as one request, not none."""
    return (_cost(seeds) or 1) / (_cost(reference) or 1)


def _unanswered(seeds: Sequence[Figures]) -> float:
    return fmean(each.unanswered for each in seeds)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
