"""How far apart a worker sends its batches, by how long the workflow's task has waited."""

from itertools import pairwise

from recloser.breakers.circuit.lag import Lag


def batches(task_at, seconds):
    """When each batch goes, from a worker that has news ten times a second."""
    lag, sent, now = Lag(), [], 0.0
    while now < seconds:
        sent.append(now)
        if lag.is_worth_a_look(len(sent)):
            lag.saw(task_at(now), now)
        now = max(now + 0.1, lag.holds_until)
    return sent


def gaps(moments):
    return [round(later - earlier, 6) for earlier, later in pairwise(moments)]


def test_a_workflow_that_keeps_up_or_is_idle_gets_every_batch_at_once():
    assert set(gaps(batches(lambda now: 1 + int(now * 5), 60))) == {0.1}
    assert set(gaps(batches(lambda now: 0, 60))) == {0.1}


def test_the_gap_doubles_up_to_ten_seconds_while_one_task_waits():
    assert gaps(batches(lambda now: 1, 50))[18:] == [0.1, 1, 2, 4, 8, 10, 10, 10]


def test_batches_go_at_once_again_when_the_workflow_has_caught_up():
    sent = batches(lambda now: int(now < 30), 60)
    assert set(gaps([at for at in sent if at >= 30])) == {0.1}
