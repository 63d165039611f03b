"""The pure parts of the peers benchmark: its measure, its timetable and its refusal to publish."""

from collections import Counter
from dataclasses import replace

import pytest

from benchmarks.peers import report
from benchmarks.peers.__main__ import main
from benchmarks.peers.measure import REPLY_USD, Ending, Entry, Figures, measure, path_of, save
from benchmarks.peers.scenarios import ALL, CASES, PLAIN, Scenario
from benchmarks.peers.systems import REFERENCE, SYSTEMS
from benchmarks.peers.timetable import Job, timetable
from benchmarks.peers.traffic import varied

OUTAGE = Scenario("outage", 0, rate=4, seconds=30, outages=((5, 15),), fault="empty")
FIGURES = Figures(calls=50, wasted=6, wasted_usd=0.012, refused=4, unanswered=0, lag=0.1)
PAGE = "Before\n<!-- table begins -->\nold\n<!-- table ends -->\nAfter\n"


def measured(scenario, asks_primary, delay=0.0):
    log = []
    for call in scenario.calls:
        at, fails = call.at + delay, scenario.is_down_for(call, call.at + delay)
        if asks_primary(call):
            log.append(Entry(call.number, at, True, scenario.fault if fails else "good"))
        if fails or not asks_primary(call):
            log.append(Entry(call.number, at, False, "good"))
    return measure(scenario, log, [Ending(call.at, True) for call in scenario.calls])


def between(start, end):
    return sum(start <= call.at < end for call in OUTAGE.calls)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "machine", lambda: "A machine.")  # the peers are not installed
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks/README.md").write_text(PAGE)
    for scenario in ALL:
        for system in SYSTEMS:
            save(tmp_path / ".recloser/peers", system, scenario.key, FIGURES)
    return tmp_path


def test_a_breaker_wastes_until_it_opens_and_refuses_from_the_cure_until_it_closes():
    figures = measured(OUTAGE, lambda call: not 7 <= call.at < 19)
    assert (figures.wasted, figures.refused) == (between(5, 7), between(15, 19))
    assert figures.wasted_usd == pytest.approx(between(5, 7) * REPLY_USD)
    assert min(figures.wasted, figures.refused) > 0


def test_errors_are_wasted_but_free():
    figures = measured(replace(OUTAGE, fault="503"), lambda call: True)
    assert (figures.wasted, figures.wasted_usd, figures.refused) == (between(5, 15), 0, 0)


def test_passing_the_primary_over_for_one_workers_bad_key_is_a_refusal():
    sick = replace(OUTAGE, fault="bad-key")
    assert measured(sick, lambda call: not sick.is_down(call.at)).refused == between(5, 15)


def test_passing_over_a_tenants_empty_account_costs_nothing():
    tenants = replace(OUTAGE, outages=(), tenants=3)
    assert measured(tenants, lambda call: call.tenant != 0).cost == 0


def test_a_call_with_no_request_and_no_answer_is_refused_and_unanswered():
    healthy = replace(OUTAGE, outages=())
    figures = measure(healthy, [], [Ending(call.at, False) for call in healthy.calls])
    assert figures.refused == figures.unanswered == len(healthy.calls)


def test_late_requests_are_lag_except_under_a_rate_limit():
    assert measured(OUTAGE, lambda call: True, delay=2).lag == pytest.approx(2)
    assert measured(replace(OUTAGE, limit=5), lambda call: True, delay=2).lag == 0


def test_the_seeds_of_a_cell_end_at_even_steps_through_a_cooldown():
    phases = sorted(length % 5 for length in varied("a cell", 15, seeds=3))
    assert [phases[1] - phases[0], phases[2] - phases[1]] == pytest.approx([5 / 3] * 2)


def test_a_shorter_or_slower_trial_has_the_same_calls():
    for case in CASES:
        calls = case.ending(1).calls
        assert calls == case.calls[: len(calls)]
    slowed = OUTAGE.slowed(2)
    assert [call.at / 2 for call in slowed.calls] == [call.at for call in OUTAGE.calls]
    assert measured(slowed, lambda call: True) == measured(OUTAGE, lambda call: True)


def test_trials_run_side_by_side_within_the_cores_unless_one_needs_more_alone():
    starts = timetable([Job(name, each) for each in ALL for name in SYSTEMS], cores=1.0)
    cores, running = Counter(), Counter()
    for job, start in starts.items():
        for second in range(start, start + job.seconds):
            cores[second] += job.cores
            running[second] += 1
    assert max(running.values()) > 5
    assert all(cores[second] < 1.001 or running[second] == 1 for second in cores)


def test_the_summary_gives_the_geometric_mean_and_the_worst_ratio():
    wasted, systems = {"5s-at-4": 1, "15s-at-4": 76}, ["recloser", REFERENCE]
    scenarios = [each for each in PLAIN if each.cell in wasted]
    results = {(REFERENCE, each.key): FIGURES for each in scenarios}
    for each in scenarios:
        results["recloser", each.key] = replace(FIGURES, wasted=wasted[each.cell])
    tables = report.tables(scenarios, systems, results)
    assert "| recloser | 2.00 | 8.00 (15 s at 4 a second) |" in tables
    assert "| 15 s at 4 a second | 76+4 ±0 | **6+4** ±0 |" in tables


def test_a_whole_run_that_kept_up_is_published(root):
    main(["--saved", "--write"], root)
    page = (root / "benchmarks/README.md").read_text()
    assert page.startswith("Before\n") and page.endswith("After\n")
    assert "| A sick worker | **6+4** ±0 |" in page and "\nold\n" not in page


def test_a_run_with_a_late_or_missing_trial_is_not_published(root):
    folder = root / ".recloser/peers"
    for seed in range(3):
        late = replace(FIGURES, wasted=0, refused=0, lag=1.5)
        save(folder, "recloser", f"5s-at-40-{seed}", late)
    with pytest.raises(SystemExit, match=r"recloser 5s-at-40-1 lagged by 1\.50 s"):
        main(["--saved", "--write"], root)
    path_of(folder, "litellm", "sick-0").unlink()
    with pytest.raises(SystemExit, match="litellm sick-0 has no result"):
        main(["--saved", "--write"], root)
    assert (root / "benchmarks/README.md").read_text() == PAGE
