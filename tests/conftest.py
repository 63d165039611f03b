import gc
import os
import sys

import pytest
from hypothesis import settings

from recloser.testing import LocalServer, Provider
from tests.fleet import Fleet

# Dozens of interpreters, and the sandbox of each workflow, would otherwise compile the code again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# The suite is bound by CPU, so Python and the servers collect garbage less often.
gc.set_threshold(50_000)
os.environ.setdefault("GOGC", "400")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
async def server():
    async with LocalServer() as server:
        yield server


@pytest.fixture
def provider(monkeypatch):
    """A provider on loopback, known to workers as `fake` and as `anthropic`."""
    with Provider() as provider:
        for name, value in (provider.env("fake") | provider.env("anthropic")).items():
            monkeypatch.setenv(name, value)
        yield provider


@pytest.fixture
async def fleet(server):
    async with Fleet(server) as fleet:
        yield fleet
