"""Serve an app: the guards, covers, workflows and activities at the top level of a module."""

import asyncio
import importlib
import inspect
import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from types import ModuleType
from typing import Any

from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.worker import Worker

from recloser.breakers.base.hints import described
from recloser.breakers.base.names import DEFAULT_QUEUE
from recloser.breakers.limits.limit import Limit
from recloser.breakers.spec.covers import Cover
from recloser.breakers.spec.routes import temporal_definition
from recloser.plugin import THREADS, RecloserPlugin, extended
from recloser.temporal.environment import DEFAULT_ADDRESS, configured_server
from recloser.workflows.guard.call import CallWorkflow
from recloser.workflows.guard.guard import Guard

__all__ = ["serve"]

CONVERTER_VARIABLE = "RECLOSER_DATA_CONVERTER"


@dataclass(frozen=True)
class App:
    module: ModuleType

    @classmethod
    def load(cls, name: str) -> "App":
        """Import a module by its name, or a `.py` file by its path."""
        folder, module_name = Path.cwd(), name
        if name.endswith(".py"):
            path = Path(name).resolve()
            if not path.is_file():
                raise FileNotFoundError(f"there is no file {name}")
            folder, module_name = path.parent, path.stem
            if "." in module_name:
                raise ImportError(f"{path.name} cannot be imported: take the dot out of its name")
        # Temporal's sandbox imports workflows again by name, so the folder stays on the path.
        sys.path.insert(0, str(folder))
        module = importlib.import_module(module_name)
        if name.endswith(".py") and Path(module.__file__ or "").resolve() != path:
            raise ImportError(f"{path.name} has the name of another module; rename it")
        return cls(module)

    @property
    def guards(self) -> list[Guard[Any]]:
        return self._members(lambda member: isinstance(member, Guard))

    def plugin(
        self, guards: list[Guard[Any]] | None = None, *, with_webhook: bool = True
    ) -> RecloserPlugin:
        """The app's own plugin, for its providers and alerts, if it has one at its top level."""
        own = self._members(lambda member: isinstance(member, RecloserPlugin))
        base = own[0] if own else RecloserPlugin()
        limits = self._members(lambda member: isinstance(member, Limit))
        covers = self._members(lambda member: isinstance(member, Cover))
        guards = self.guards if guards is None else guards
        return extended(base, guards, covers, limits, with_webhook)

    @property
    def workflows(self) -> list[type]:
        return self._members(
            lambda each: isinstance(each, type) and "__temporal_workflow_definition" in vars(each)
        )

    @property
    def activities(self) -> list[Callable[..., Any]]:
        return self._members(lambda each: inspect.isroutine(each) and temporal_definition(each))

    def worker(self, client: Client, task_queue: str = DEFAULT_QUEUE) -> Worker:
        return Worker(
            client,
            task_queue=task_queue,
            workflows=[*self.workflows, CallWorkflow],
            activities=self.activities,
            activity_executor=ThreadPoolExecutor(THREADS),
            graceful_shutdown_timeout=timedelta(seconds=5),
        )

    def _members(self, is_wanted: Callable[[Any], bool]) -> list[Any]:
        return list(dict.fromkeys(filter(is_wanted, vars(self.module).values())))


def configured_converter() -> DataConverter:
    """The one that the environment names, for a deployment with a payload codec."""
    setting = os.getenv(CONVERTER_VARIABLE, "").strip()
    if not setting:
        return DataConverter.default
    module, _, name = setting.rpartition(":")
    try:
        converter = getattr(App.load(module).module, name) if module else None
    except Exception as error:
        raise ValueError(f"cannot load {CONVERTER_VARIABLE}: {described(error)}") from None
    if not isinstance(converter, DataConverter):
        raise ValueError(f"{CONVERTER_VARIABLE} must name a DataConverter, as MODULE:NAME")
    return converter


def stop_requested() -> asyncio.Event:
    """An event that Ctrl-C or SIGTERM sets."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    return stop


async def serve(app: str, task_queue: str = DEFAULT_QUEUE) -> None:
    """Serve a module or `.py` file until Ctrl-C or SIGTERM, on the server that TEMPORAL_* names."""
    loaded = App.load(app)
    config = configured_server() or {"target_host": DEFAULT_ADDRESS}
    config["plugins"] = [*config.get("plugins", ()), loaded.plugin()]
    client = await Client.connect(**config, data_converter=configured_converter())
    async with loaded.worker(client, task_queue):
        await stop_requested().wait()
