"""What a worker sends to breakers and scorecards, and how soon."""

import pytest

from recloser import BreakerPolicy, RecloserPlugin
from recloser.activities.links.links import Links
from recloser.breakers.base.budget import Cost
from recloser.breakers.base.faults import Fault
from recloser.breakers.circuit.outages import Totals
from recloser.breakers.circuit.state import BreakerState
from recloser.breakers.circuit.tripping import DEFAULT_POLICY
from recloser.plugin import contents_of
from recloser.temporal.batches import BatchSender
from tests.apps.outage import make_guard
from tests.fleet import unique

BAD_KEY, BAD_REQUEST = Fault.of("bad_key"), Fault.of("bad_request")


@pytest.fixture
async def links(server, monkeypatch):
    """Links whose batches stay with them. Each notes its last delay, or None for "may wait"."""

    def noted(sender, seconds, may_wait=False):
        sender.delay = None if may_wait else seconds
        sender._sent_at = max(sender._sent_at, 0)

    monkeypatch.setattr(BatchSender, "send_within", noted)
    [spec] = contents_of(RecloserPlugin([make_guard(unique())])).specs
    links = Links(await server.connect(), {"guard": spec})
    links.route = links.breaker("guard", "fake:a", None)
    links.key = links.breaker("guard", "fake:a", "tenant")
    return links


async def attempt(link, fault=None):
    await link.look(5)
    link.record(await link.admit(10), fault, Cost(), 0.1, repeat=False)
    return getattr(link.batches, "delay", "nothing to send")


def packed(link):
    return link.reporter._pack("worker", 1)


async def test_successes_wait_unless_they_are_the_first_or_follow_a_failure(links):
    faults = [None, None, *[None] * 500, Fault.of("timeout"), None, None]
    delays = [await attempt(links.route, fault) for fault in faults]
    assert (delays[:2], delays[-3:]) == ([0, None], [0, 0, 2])


async def test_another_workers_failure_hurries_the_successes_that_wait(links):
    for link, delay in ((links.route, 2), (links.key, 10)):
        await attempt(link)
        await attempt(link)
        link._see(link.breaker.view.but(totals=Totals(errors=1)))
        assert link.batches.delay == delay


async def test_a_keys_bad_request_on_another_worker_hurries_the_routes_successes(links):
    """They alone tell that the route is well, and its totals do not count a key's failures."""
    for _ in range(2):
        await attempt(links.key)
    assert links.route.batches.delay is None
    other = Links(links.client, links._specs)
    key = other.breaker("guard", "fake:a", "careless")
    key.record(await key.admit(10), BAD_REQUEST, Cost(), 0.1, repeat=False, argument=b"1")
    batch = packed(other.breaker("guard", "fake:a", None))
    links.route._see(BreakerState(identity=batch.identity).take(batch, batch.samples[0].at).status)
    assert links.route.batches.delay == 2


@pytest.mark.parametrize(
    ("policy", "sent"), [(DEFAULT_POLICY, (100, 0.25)), (BreakerPolicy(), (0, 2))]
)
async def test_refusals_hurry_only_if_they_can_bring_a_probe_forward(links, policy, sent):
    links.route._policy = policy
    await attempt(links.route, BAD_KEY)
    for _ in range(100):
        links.route.spared()
    assert (packed(links.route).waiting, links.route.batches.delay) == sent


async def test_a_scorecards_counts_wait_only_while_all_is_well(links):
    card, delays = links.scorecard("guard"), []
    for counts in ({"calls": 1}, {"failed_attempts": 1}, {"calls": 1}):
        card.count(counts)
        delays.append(card.batches.delay)
    assert delays == [None, 4, 4]


async def test_a_keys_successes_count_on_its_route_and_go_with_its_failure_as_evidence(links):
    assert [await attempt(links.key) for _ in range(3)] == ["nothing to send"] * 3
    assert await attempt(links.key, BAD_KEY) == 0
    own = packed(links.key)
    assert [(each.count, each.fault) for each in own.samples] == [(3, None), (1, BAD_KEY)]
    assert (own.totals, packed(links.route).keys) == (Totals(errors=1), {"tenant": 3})


async def test_old_successes_of_a_key_are_no_samples_of_the_present(links):
    await attempt(links.key)
    links.key.reporter.unsent._began -= 3600
    await attempt(links.key, BAD_KEY)
    own = packed(links.key)
    assert (own.earlier, [each.fault for each in own.samples]) == (1, [BAD_KEY])


async def test_a_key_counts_for_itself_if_its_route_is_full(links):
    await links.key.look(5)
    links.route._see(links.route.breaker.view.but(counted_keys=5000))
    await attempt(links.key)
    assert (packed(links.key).totals, packed(links.route).keys) == (Totals(ok=1), {})


async def test_a_key_counts_for_itself_if_a_batch_would_garble_it(links):
    key = links.breaker("guard", "fake:a", "half of a pair: \ud83d")
    await attempt(key)
    assert (packed(key).totals, packed(links.route).keys) == (Totals(ok=1), {})


async def test_a_healthy_key_keeps_the_workflow_that_it_has_from_retiring(links):
    await links.key.look(5)
    links.key._see(links.key.breaker.view.but(totals=Totals(ok=7)))
    await attempt(links.key)
    assert packed(links.key).totals == Totals(ok=1)


async def test_a_key_that_is_new_to_a_worker_goes_by_its_routes_latency(links):
    await attempt(links.key)
    assert links.breaker("guard", "fake:a", "another").usual_latency == 0.1


async def test_a_worker_with_many_guards_shows_them_a_few_at_a_time(links):
    many = Links(links.client, dict.fromkeys(map(str, range(201)), links._specs["guard"]))
    await many.open()
    await many.close()
    assert [many.scorecard(name).batches.delay for name in ("0", "80", "200")] == [4, 4, 10]
