import gc
import os
import sys
from contextlib import aclosing

import pytest
from hypothesis import HealthCheck, settings
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker
from temporalio.worker._workflow import _WorkflowWorker
from temporalio.worker.workflow_sandbox import SandboxRestrictions

from recloser.devserver.binary import SETTING, find_binary
from recloser.temporal.batches import BatchSender
from recloser.testing import LocalServer, Provider
from tests.fleet import Fleet
from tests.servers import Namespace, namespaces, quick_to_start

# Dozens of interpreters, and the sandbox of each workflow, would otherwise compile the code again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# The suite is bound by CPU, so Python and the servers collect garbage less often.
gc.disable()
gc.set_threshold(50_000)
os.environ.setdefault("GOGC", "400")
# With more threads, a server spends a quarter of its time looking for work.
os.environ.setdefault("GOMAXPROCS", "1")
# A sandboxed workflow imports its test's module again for each run.
SandboxRestrictions.default.passthrough_modules.add("pytest")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


# Files start in this order, so that no process is left with a long one when the others are done.
FIRST = ("test_ui.py", "cli/test_co", "workflows/control/", "compatibility/", "workflows/")
LAST = ("activities/models/", "breakers/")


def pytest_collection_modifyitems(items):
    def turn(item):
        path = item.nodeid.removeprefix("tests/")
        return [not path.startswith(each) for each in FIRST], path.startswith(LAST)

    items.sort(key=turn)


def pytest_collection_finish():
    gc.freeze()  # the SDKs that the tests import stay, so no collection need walk them
    gc.enable()


def pytest_sessionfinish():
    gc.freeze()  # or pytest would take seconds to collect what the exit frees anyway


@pytest.fixture(scope="session", autouse=True)
def patient_deadlock_detector():
    """The SDK fails a workflow task after 2 s, which on a loaded machine is no deadlock."""
    init = _WorkflowWorker.__init__

    def patient(worker, **options):
        init(worker, **options)
        worker._deadlock_timeout_seconds = 30

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_WorkflowWorker, "__init__", patient)
        yield


@pytest.fixture(scope="session", autouse=True)
def fixed_build_id():
    """The SDK would make one by hashing the code of thousands of modules."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("temporalio.worker._worker._default_build_id", "tests")
        yield


@pytest.fixture(scope="session", autouse=True)
def few_pollers():
    """With the SDK's five of each kind, over half of a short test's requests would be polls."""
    defaults = Worker.__init__.__kwdefaults__
    with pytest.MonkeyPatch.context() as patch:
        for kind in ("workflow", "activity"):
            patch.setitem(defaults, f"{kind}_task_poller_behavior", PollerBehaviorSimpleMaximum(2))
        yield


@pytest.fixture(scope="session", autouse=True)
async def quick_servers(tmp_path_factory):
    binary = quick_to_start(await find_binary(), tmp_path_factory.mktemp("temporal"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(SETTING, str(binary))
        yield


@pytest.fixture(scope="session")
async def unused_namespaces():
    async with aclosing(namespaces()) as unused:
        yield unused


@pytest.fixture(scope="module")
async def server(unused_namespaces):
    """A namespace for each file, so that no test lists and replays the whole suite's past."""
    return await anext(unused_namespaces)


@pytest.fixture
async def own_server(unused_namespaces):
    """A namespace for one test, which kills workers, counts everything or has a codec."""
    return await anext(unused_namespaces)


@pytest.fixture(scope="module")
async def whole_server():
    """For programs that know only the default namespace, Schedules and Worker Versioning."""
    async with LocalServer() as server:
        yield Namespace(server.address, "default")


@pytest.fixture
def provider(monkeypatch):
    """A provider on loopback, known to workers as `fake` and as `anthropic`."""
    with Provider() as provider:
        for name, value in (provider.env("fake") | provider.env("anthropic")).items():
            monkeypatch.setenv(name, value)
        yield provider


@pytest.fixture
async def fleet(server):
    async def drop(sender, batch):
        pass

    with pytest.MonkeyPatch.context() as patch:
        async with Fleet(server) as fleet:
            yield fleet
            # Nobody will read the last counts, and sending them starts a workflow for each guard.
            patch.setattr(BatchSender, "_send", drop)
            patch.setattr("recloser.activities.links.links._SETTLE_SECONDS", 0)
