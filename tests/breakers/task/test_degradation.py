import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.degradation import shares
from recloser.breakers.task.action_log import ActionLog
from recloser.breakers.task.degradation import Level, next_change, score

MINUTE, HOUR = 60, 3600
RESULTS = {".": "ok", "w": "warning", "x": "blocked"}


def after(results, track=None, *, every=1, name=None):
    """A track with one action for each character of `results`."""
    track = track or ActionLog.begin(0)
    for number, result in enumerate(results):
        track = track.acted(name or f"step{number}", number * every, result=RESULTS[result])
    return track


def using(names, track, **how):
    for name in names:
        track = track.acted(name, 0, **how)
    return track


def keys(track, now=0):
    return [warning.key for warning in score(track, now).warnings]


def moved(before, later):
    return {name: points for name, points in later.parts.items() if points != before.parts[name]}


def test_two_hours_without_a_required_component_is_high():
    track = ActionLog.begin(0, ["verify", "plan", "test"])
    track = track.acted("plan", 2 * HOUR).acted("test", 2 * HOUR)
    result = score(track, 2 * HOUR)
    assert result.level is Level.HIGH
    assert result.reasons == ("verify has not been used for 120 minutes",)
    assert "Checkpoint" in result.advice


def test_just_after_a_compaction_the_level_is_high():
    result = score(ActionLog.begin(0).compacted(10), 11)
    assert (result.parts["context_quality"], result.level) == (60, Level.HIGH)


@pytest.mark.parametrize("errors", ["xxxxx", "wwwww"])
def test_five_errors_in_a_row_give_fifty_points_and_a_warning(errors):
    track = after("...." + errors)
    assert score(track, 9).parts["error_pattern"] >= 50
    assert score(track, 9).level is Level.HIGH
    assert keys(track) == ["errors_in_a_row"]
    assert keys(after("...." + errors[1:])) == []


def test_under_five_percent_of_healthy_tasks_ever_reach_high():
    assert shares(100, seed=1)[0] < 0.05
    assert shares(5, seed=1, trouble="outage")[0] == 1


def test_a_part_with_no_input_is_not_measured():
    result = score(ActionLog.begin(0), 1)
    assert list(result.parts.values()) == [None] * 5
    assert (result.value, result.level, result.reasons) == (0, Level.LOW, ())


def test_the_error_pattern_moves_alone():
    before, later = score(after("." * 23), 30), score(after("xxx" + "." * 20), 30)
    assert moved(before, later) == {"error_pattern": 30}
    assert later.value == 9


def test_fade_moves_alone():
    track = ActionLog.begin(0, ["verify"])
    assert moved(score(track, 30 * MINUTE - 1), score(track, 30 * MINUTE)) == {"fade": 50}
    assert score(track, 30 * MINUTE).value == 20
    assert keys(track, 30 * MINUTE) == keys(track, HOUR) == ["faded:verify"]


def test_context_quality_moves_alone():
    track = after("...")
    later = score(track.compacted(5, summary=True), 5)
    assert moved(score(track, 5), later) == {"context_quality": 30}
    assert later.value == 6


def test_behaviour_moves_alone():
    track = using(["grep"] * 2, ActionLog.begin(0), tool=True)
    later = score(using(["grep"] * 2, track, tool=True), 0)
    assert moved(score(track, 0), later) == {"behaviour": 40}
    assert later.value == 6


def test_completion_moves_alone():
    before, later = score(after("x" + "." * 20), 30), score(after("." * 20 + "x"), 30)
    assert moved(before, later) == {"completion": 5}
    assert later.value - before.value == pytest.approx(0.5)


def test_scattered_errors_score_the_mean_of_streak_clusters_and_severity():
    track = after("x.x.w......x.x.x", every=MINUTE)
    assert score(track, HOUR).parts["error_pattern"] == (10 + 2 * 15 + 16 * 2) / 3


def test_one_operation_that_keeps_failing_is_not_hidden_by_the_others():
    track = ActionLog.begin(0)
    for now in range(5):
        track = track.acted("model", now).acted("deploy", now, result="warning")
    assert score(track, 5).level is Level.HIGH
    assert score(track, 5).reasons[0] == "deploy failed 5 times in a row"


def test_errors_leave_the_score_after_fifty_actions():
    assert score(after("xxxxx" + "." * 50), 60).value == 0


def test_model_calls_do_not_end_a_run_of_one_tool_but_another_tool_does():
    def behaviour(*tools):
        track = ActionLog.begin(0)
        for tool in tools:
            track = track.acted("model", 0).acted(tool, 0, tool=True)
        return score(track, 0).parts["behaviour"]

    assert behaviour("grep", "grep", "grep") == 20
    assert behaviour("grep", "grep", "edit", "grep") == 0


def test_a_use_older_than_the_last_fifty_actions_still_counts():
    track = ActionLog.begin(0, ["verify"]).acted("verify", HOUR)
    for _ in range(60):
        track = track.acted("model", HOUR + 1)
    assert score(track, HOUR + 2).parts["fade"] == 0


@pytest.mark.parametrize(("later", "fade"), [(["model"] * 25, 50), (["model"] * 90, 50), ([], 0)])
def test_a_component_whose_use_falls_by_three_quarters_fades(later, fade):
    track = using(["verify", "model"] * 25 + later, ActionLog.begin(0, ["verify"]))
    assert score(track, 0).parts["fade"] == fade


def test_requiring_a_component_again_does_not_restart_its_clock():
    track = ActionLog.begin(0, "verify").requiring("verify", HOUR).requiring("plan", HOUR)
    assert keys(track, HOUR) == ["faded:verify"]


@pytest.mark.parametrize(
    ("minutes", "points"), [(59, 60), (60, 30), (119, 30), (120, 0), (241, 20), (361, 40)]
)
def test_a_compaction_wears_off_and_age_takes_over(minutes, points):
    assert (
        score(ActionLog.begin(0).compacted(0), minutes * MINUTE).parts["context_quality"] == points
    )


def test_a_summary_does_not_hide_an_earlier_compaction():
    track = ActionLog.begin(0).compacted(0).compacted(1, summary=True)
    assert score(track, 2).parts["context_quality"] == 60


def test_five_actions_of_a_new_kind_cost_context_quality():
    track = using("abcd", using("ab", ActionLog.begin(0), kind="code"), kind="mail")
    assert score(track, 0).parts["context_quality"] == 0
    assert score(track.acted("e", 0, kind="mail"), 0).parts["context_quality"] == 20


def test_five_unused_recalls_count_until_a_memory_is_used():
    track = ActionLog.begin(0).recalled().recalled().recalled().recalled()
    tracks = track, track.recalled(), track.recalled().used_memory()
    assert [score(each, 0).parts["behaviour"] for each in tracks] == [0, 20, 0]


def test_three_restarts_count_only_within_ten_minutes():
    track = ActionLog.begin(0).restarted(0).restarted(300)
    assert score(track.restarted(600), 600).parts["behaviour"] == 20
    assert score(track.restarted(601), 601).parts["behaviour"] == 0


def test_half_an_hour_without_success_counts_only_if_the_task_was_trying():
    assert score(after("xx", every=30 * MINUTE), HOUR).parts["completion"] == 30
    assert score(after("xx"), HOUR).parts["completion"] == 10


def test_rising_errors_cost_completion():
    assert score(after("." * 15 + "x.x.x"), 20).parts["completion"] == 35


def test_several_bad_parts_are_critical():
    result = score(after("x" * 10, ActionLog.begin(0, ["verify"])).compacted(HOUR), HOUR)
    assert (result.value, result.level) == (72, Level.CRITICAL)
    assert "Restart" in result.advice


@pytest.mark.parametrize(
    ("qualities", "warnings"),
    [
        ([0.9, 0.9, 0.9, 0.5, 0.5, 0.5], ["quality_falling"]),
        ([5, 4, 5, 5, 4, 2, 3, 2, 2, 3], ["quality_falling"]),
        ([0.9, 0.9, 0.9, 0.85, 0.85, 0.85], []),
        ([0.9, 0.2, 0.9, 0.2, 0.9, 0.2], []),
        ([0.5, 0.5, 0.5, 0.9, 0.9, 0.9], []),
    ],
)
def test_only_a_clear_fall_in_quality_warns(qualities, warnings):
    track = ActionLog.begin(0)
    for quality in qualities:
        track = track.scored(quality)
    assert keys(track) == warnings


def test_validation_failures_warn_while_they_rise():
    assert keys(using("abc", after("." * 10), invalid=True)) == ["validation_failures_rising"]
    assert keys(using("a" * 20, ActionLog.begin(0), invalid=True)) == []


def test_levels_compare_by_severity():
    assert sorted(Level, reverse=True) == ["CRITICAL", "HIGH", "MODERATE", "LOW"]
    assert Level.CRITICAL >= "HIGH"
    assert Level.MODERATE <= Level.HIGH


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (lambda track: track.scored(float("nan")), "finite number"),
        (lambda track: track.acted(None, 0), "must be text"),
        (lambda track: track.acted("a", 0, result="fine"), "blocked"),
        (lambda track: track.begin(0, [str(n) for n in range(51)]), "at most 50"),
    ],
)
def test_bad_input_is_named(record, words):
    with pytest.raises(ValueError, match=words):
        record(ActionLog.begin(0))


@st.composite
def tracks(draw):
    now = draw(st.floats(0, 2e9))
    names = st.sampled_from(["verify", "plan", "grep", "\ud800" * 500])
    track = ActionLog.begin(now, draw(st.lists(names, max_size=3)))
    steps = st.tuples(names, st.sampled_from("..wxcrq"), st.floats(0, 900), st.integers(1, 30))
    for name, step, gap, repeats in draw(st.lists(steps, max_size=8)):
        now += gap
        for _ in range(repeats):
            if step in RESULTS:
                track = track.acted(name, now, result=RESULTS[step], kind=name, tool=name == "grep")
            elif step == "q":
                track = track.scored(gap).recalled()
            else:
                track = track.compacted(now) if step == "c" else track.restarted(now)
    return track, now


@given(tracks())
def test_any_track_is_small_and_crosses_json_unchanged(drawn):
    track, _ = drawn
    wire = json.dumps(track.to_wire())
    assert len(wire) < 30_000
    assert ActionLog.model_validate(json.loads(wire)) == track


@given(tracks())
def test_any_score_is_in_range_and_has_reasons(drawn):
    result = score(*drawn)
    assert all(0 <= (points or 0) <= 100 for points in (result.value, *result.parts.values()))
    assert bool(result.reasons) == (result.value > 0)


@given(tracks())
def test_a_checkpoint_starts_afresh_with_the_same_components(drawn):
    track, now = drawn
    assert score(track.checkpointed(now), now).value == 0
    assert len(keys(track.checkpointed(now), now + HOUR)) == len(track.components)


@given(tracks())
def test_an_idle_task_fades_at_the_next_change_and_not_before(drawn):
    track, now = drawn

    def fade(at):
        faded = [key for key in keys(track, at) if key.startswith("faded:")]
        return score(track, at).parts["fade"], len(faded)

    while (moment := next_change(track, now)) is not None:
        assert fade(now) == fade(max(now, moment - 0.001)) < fade(moment)
        now = moment
    assert fade(now) == fade(now + 100 * HOUR)


@pytest.mark.parametrize(
    "qualities", [(0.6, 0.7, 0.9, 0.9, 0.9), (0.6, 0.9, 0.8, 0.9, 0.8), (0.8,) * 3]
)
def test_the_mean_quality_is_exact_on_every_python(qualities):
    assert score(ActionLog(rules=2, began=0, qualities=qualities), 0).quality == 0.8
