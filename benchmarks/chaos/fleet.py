"""`recloser worker` processes, which can be killed and replaced."""

import asyncio
import itertools
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from benchmarks.chaos.app import CALL_ENDED
from benchmarks.chaos.record import Ended, Record

_COMMAND = (sys.executable, "-m", "recloser", "worker", "benchmarks.chaos.served")
_ROOT = Path(__file__).parents[2]
_START_TRIES = 10
_START_SECONDS = 180


class Fleet:
    def __init__(self, address: str, env: Mapping[str, str], folder: Path, record: Record) -> None:
        self.deserted = folder / "deserted"
        self.serving: list[str] = []
        # The user's own Temporal settings and alert webhook are not for this fleet.
        own = {k: v for k, v in os.environ.items() if not k.startswith(("TEMPORAL_", "RECLOSER_"))}
        self._env = {
            **own,
            **env,
            "TEMPORAL_ADDRESS": address,
            "TEMPORAL_CONFIG_FILE": os.devnull,
            "CHAOS_DESERTED": str(self.deserted),
        }
        self._folder, self._record = folder, record
        self._names = (f"worker-{number}" for number in itertools.count(1))
        self._processes: dict[str, asyncio.subprocess.Process] = {}
        self._readers: list[asyncio.Task[None]] = []

    async def add(self) -> None:
        """Start a worker. It exits if the server is away, so try again, as a supervisor would."""
        for name in itertools.islice(self._names, _START_TRIES):
            with (self._folder / f"{name}.log").open("wb") as log:
                process = self._processes[name] = await asyncio.create_subprocess_exec(
                    *_COMMAND,
                    # Its key tells the provider which worker asks.
                    env={**self._env, "CHAOS_API_KEY": name},
                    cwd=_ROOT,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=log,
                )
            assert process.stdout is not None
            if await asyncio.wait_for(process.stdout.readline(), _START_SECONDS):
                self.serving.append(name)
                self._readers.append(asyncio.create_task(self._read(name, process.stdout)))
                return
        raise RuntimeError(f"no worker would start; see the logs in {self._folder}")

    async def kill(self, name: str) -> None:
        self.serving.remove(name)
        self._processes[name].kill()
        self._record.kills[name] = time.time()
        await self._processes[name].wait()

    @property
    def crashed(self) -> list[str]:
        """The workers that ended with nobody killing them."""
        return [name for name in self.serving if self._processes[name].returncode is not None]

    async def close(self) -> None:
        for process in self._processes.values():
            if process.returncode is None:
                process.kill()
            await process.wait()
        await asyncio.gather(*self._readers)

    async def _read(self, name: str, lines: asyncio.StreamReader) -> None:
        async for line in lines:
            _, found, rest = line.decode().strip().partition(f"{CALL_ENDED} ")
            if found:
                guard, _, call = rest.partition(" ")
                self._record.calls.append(Ended(time.time(), name, guard, call))
