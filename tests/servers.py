"""Servers that cost the suite little: quick to start, and shared through empty namespaces."""

import shlex
import subprocess
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from temporalio.client import Client

from recloser.breakers.base.names import FALLBACK_ATTRIBUTE
from recloser.testing import LocalServer

NAMES = [f"test-{number}" for number in range(32)]
SETTINGS = {
    # Each test has task queues of its own, whose partitions and metrics would pile up.
    "matching.numTaskqueueReadPartitions": "1",
    "matching.numTaskqueueWritePartitions": "1",
    "metrics.breakdownByTaskQueue": "false",
    # Or a task could go to a worker that has just stopped, and wait for its time-out.
    "frontend.enableCancelWorkerPollsOnShutdown": "true",
    # They run Schedules and Worker Versioning, whose tests take `whole_server`.
    "worker.perNamespaceWorkerCount": "0",
    "system.namespaceCacheRefreshInterval": '"1h"',
}


@dataclass(frozen=True)
class Namespace:
    address: str
    namespace: str

    async def connect(self, **options):
        return await Client.connect(self.address, namespace=self.namespace, **options)

    @property
    def env(self):
        """The environment that sends commands and programs here."""
        return {"TEMPORAL_ADDRESS": self.address, "TEMPORAL_NAMESPACE": self.namespace}

    def set_env(self, monkeypatch):
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)


class SharedServer(LocalServer):
    def _command(self, binary):
        """Namespaces made at the start need no wait for the server's caches to learn of them."""
        return [
            *super()._command(binary),
            *(f"--namespace={name}" for name in NAMES),
            f"--search-attribute={FALLBACK_ATTRIBUTE}=KeywordList",
            *(f"--dynamic-config-value={name}={value}" for name, value in SETTINGS.items()),
        ]


def quick_to_start(binary, folder):
    """A server spends its first second hashing its own executable, of hundreds of megabytes.

    Run through Linux's program loader, it hashes the loader instead.
    """
    script = folder / "temporal"
    for loader in Path("/").glob("lib*/ld-linux*.so*"):
        script.write_text(f'#!/bin/sh\nexec {shlex.join([str(loader), str(binary)])} "$@"\n')
        script.chmod(0o755)
        if subprocess.run([script, "--version"], capture_output=True).returncode == 0:
            return script
    return binary


async def namespaces():
    """As many as are asked for. Closing the generator stops the servers."""
    async with AsyncExitStack() as servers:
        while True:
            server = await servers.enter_async_context(SharedServer())
            for name in NAMES:
                yield Namespace(server.address, name)
