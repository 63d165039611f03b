"""RecloserPlugin: everything that a Temporal client, worker and replayer need."""

import copy
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from temporalio.client import ClientConfig, WorkflowHistory
from temporalio.converter import DataConverter, DefaultPayloadConverter
from temporalio.plugin import SimplePlugin
from temporalio.worker import (
    ActivityInboundInterceptor,
    Interceptor,
    Replayer,
    ReplayerConfig,
    Worker,
    WorkerConfig,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
    WorkflowRunner,
)
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from recloser.activities.alerts.delivery import Sink, Subscriber
from recloser.activities.alerts.webhook import Webhook
from recloser.activities.covers.interceptor import Covering, CoverInterceptor
from recloser.activities.models import Models
from recloser.activities.relay.foreign import ForeignActivities
from recloser.activities.relay.interceptor import RelayInterceptor
from recloser.activities.relay.local import LocalActivities
from recloser.activities.relay.relay import Relay
from recloser.breakers.base.budget import Budget
from recloser.breakers.base.names import ALERT_QUEUE, CONTROL_QUEUE, checked_service
from recloser.breakers.base.values import LimitError
from recloser.breakers.limits.limit import Limit, distinct
from recloser.breakers.spec.covers import Cover, Covers
from recloser.breakers.spec.guard import GuardSpec
from recloser.breakers.spec.routes import Activity, needs_instance, temporal_definition
from recloser.control_worker import WORKFLOWS, Needs, serving_breakers, version_of
from recloser.temporal.converter import Converter
from recloser.temporal.plugins import foreseen
from recloser.temporal.services import service_of
from recloser.workflows.guard.call import CallWorkflow, VersionedCallWorkflow
from recloser.workflows.guard.guard import Guard, as_called, spec_of, with_companions
from recloser.workflows.run.covering import CoveredCalls
from recloser.workflows.run.run import Host, RunInterceptor

T = TypeVar("T")

WEBHOOK_VARIABLE = "RECLOSER_ALERT_WEBHOOK"
THREADS = 100  # the SDK's default number of activity slots


class RecloserPlugin(SimplePlugin):
    """Pass it to `Client.connect(plugins=)`; every worker made from that client then has it.

    `providers` maps provider names to your own async SDK clients. `alerts` takes webhook URLs,
    `Webhook`s, and functions or activities of one argument; alerts always go to the log as well.
    `covers` protect activities and agents that use no guard, and `per_workflow` bounds what the
    covered calls of one workflow spend together. A `service` keeps its breakers, limits and report
    apart from the namespace's others; `serve_breakers=False` leaves running them to other workers.
    """

    def __init__(
        self,
        guards: Iterable[Guard[Any]] = (),
        providers: Mapping[str, Any] | None = None,
        alerts: str | Sink | Sequence[str | Sink] | None = None,
        *,
        limits: Iterable[Limit] = (),
        covers: Iterable[Cover] = (),
        per_workflow: Budget | None = None,
        service: str | None = None,
        serve_breakers: bool = True,
    ) -> None:
        super().__init__(
            "recloser",
            workflow_runner=_passing_through,
            workflow_failure_exception_types=[LimitError],
        )
        self.recloser_service = service and checked_service(service, "RecloserPlugin(service=)")
        self._serves_breakers = serve_breakers
        self._guards = _by_name(guards)
        self._providers = dict(providers or {})
        self._sinks = _sinks(alerts)
        self._limits = distinct(limits)
        self._covers, self._per_workflow = Covers(covers), per_workflow
        if per_workflow is not None and not isinstance(per_workflow, Budget):
            raise ValueError(f"RecloserPlugin(per_workflow=) takes a Budget, not {per_workflow!r}")

    def configure_client(self, config: ClientConfig) -> ClientConfig:
        ahead = foreseen(config, "configure_client", self, config["plugins"])
        if _is_default(ahead["data_converter"]):
            config["data_converter"] = _with_pydantic(config["data_converter"])
        return super().configure_client(config)

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        config = super().configure_worker(config)
        if config["task_queue"].rpartition("/")[2] in (CONTROL_QUEUE, ALERT_QUEUE):
            return config
        if any(isinstance(each, _Interceptor) for each in config.get("interceptors", ())):
            raise ValueError("This worker has RecloserPlugin twice; give one plugin all the guards")
        if self._per_workflow is not None and not self._covers.all:
            raise ValueError("RecloserPlugin(per_workflow=) bounds covered calls; give it covers=")
        client = config["client"]
        if self.recloser_service not in (None, service_of(client)):
            raise ValueError("Give RecloserPlugin(service=) to Client.connect, not to the Worker")
        specs = {name: spec_of(guard) for name, guard in self._guards.items()}
        relay = Relay(client, specs, Models(self._providers), self._limits)
        host = replace(
            self._host,
            listener=relay.links.tell,
            has_external_storage=bool(client.data_converter.external_storage),
            has_codec=client.data_converter.payload_codec is not None,
            service=service_of(client),
        )
        plugins = [*client.config()["plugins"], *config.get("plugins", ())]
        ahead = foreseen(config, "configure_worker", self, plugins)
        config["interceptors"] = self._around(config.get("interceptors", ()), host, relay)
        config["workflows"] = _workflows(config, ahead)
        self._add_activities(config, ahead, relay)
        return config

    def configure_replayer(self, config: ReplayerConfig) -> ReplayerConfig:
        config = super().configure_replayer(config)
        config["interceptors"] = self._around(config.get("interceptors", ()), self._host, None)
        config["workflows"] = [*config.get("workflows", ()), CallWorkflow, *WORKFLOWS]
        return config

    def run_replayer(  # type: ignore[override]
        self,
        replayer: Replayer,
        histories: AsyncIterator[WorkflowHistory],
        next: Callable[[Replayer, AsyncIterator[WorkflowHistory]], T],
    ) -> T:
        """Only now is it known whether another plugin has brought a converter."""
        config = replayer.config(active_config=True)
        if _is_default(config["data_converter"]):
            config["data_converter"] = _with_pydantic(config["data_converter"])
            replayer = Replayer(**config)
        return next(replayer, histories)

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        interceptors = worker.config(active_config=True).get("interceptors", ())
        relays = [each.relay for each in interceptors if isinstance(each, _Interceptor)]
        if not relays or (relay := relays[0]) is None:
            await next(worker)
            return
        subscriber = Subscriber(
            frozenset(self._guards), self._sinks, self._covers, worker.task_queue
        )
        relay.links.app = subscriber.app
        relay.links.providers.alerts_go_to(self._sinks)
        version = version_of(worker.config(active_config=True))
        needs = Needs(subscriber, self._serves_breakers, version)
        async with serving_breakers(worker.client, needs), relay.running():
            await next(worker)

    @property
    def _host(self) -> Host:
        return Host({name: partial(as_called, guard) for name, guard in self._guards.items()})

    def _around(
        self, others: Sequence[Interceptor], host: Host, relay: Relay | None
    ) -> list[Interceptor]:
        """Covers go outside the others, which then see each attempt as a plain activity."""
        covers = [_Covers(self._covers, self._per_workflow, relay)] if self._covers.all else []
        return [*covers, *others, _Interceptor(host, relay)]

    def _add_activities(self, config: WorkerConfig, ahead: WorkerConfig, relay: Relay) -> None:
        activities = list(config.get("activities", ()))
        known = {
            each.name for each in map(temporal_definition, ahead.get("activities", ())) if each
        }
        routes = [route for guard in self._guards.values() for route in spec_of(guard).routes]
        for route in routes:
            if (
                isinstance(route, Activity)
                and route.fn is not None
                and route.task_queue in (None, config["task_queue"])
                and route.temporal_name not in known
                and not needs_instance(route.fn)
            ):
                known.add(route.temporal_name)
                activities.append(route.fn)
                if not route.is_async and config.get("activity_executor") is None:
                    threads = config.get("max_concurrent_activities") or THREADS
                    config["activity_executor"] = ThreadPoolExecutor(threads)
        is_idle = not (activities or ahead.get("activities"))
        if is_idle and all(isinstance(route, Activity) for route in routes):
            # A worker for workflows alone must not take activities that it cannot run.
            config["no_remote_activities"] = True
        config["activities"] = [
            *activities,
            *LocalActivities(relay, bool(self._covers.all)).activities,
            *ForeignActivities(relay).activities,
        ]


def extended(
    plugin: RecloserPlugin,
    guards: Iterable[Guard[Any]],
    covers: Iterable[Cover],
    limits: Iterable[Limit],
    with_webhook: bool,
) -> RecloserPlugin:
    """With more guards, covers and limits, and the environment's webhook if it has no alerts."""
    more = copy.copy(plugin)
    more._guards = _by_name([*plugin._guards.values(), *guards])
    more._covers = Covers([*plugin._covers.all, *covers])
    more._limits = distinct([*plugin._limits, *limits])
    if with_webhook and not plugin._sinks:
        try:
            more._sinks = _sinks(os.getenv(WEBHOOK_VARIABLE, "").strip() or None)
        except ValueError as error:
            raise ValueError(f"{WEBHOOK_VARIABLE}: {error}") from None
    return more


class Contents(NamedTuple):
    specs: list[GuardSpec]
    providers: Mapping[str, Any]
    sinks: tuple[Sink, ...]
    stores: list[Any]
    covers: Covers
    per_workflow: Budget | None
    limits: Sequence[Limit]


def contents_of(plugin: RecloserPlugin) -> Contents:
    guards = plugin._guards.values()
    stores = [store for guard in guards for store in getattr(guard, "_stores", ())]
    return Contents(
        specs=list(map(spec_of, guards)),
        providers=plugin._providers,
        sinks=plugin._sinks,
        stores=stores,
        covers=plugin._covers,
        per_workflow=plugin._per_workflow,
        limits=plugin._limits,
    )


class _Interceptor(Interceptor):
    def __init__(self, host: Host, relay: Relay | None) -> None:
        self.relay = relay

        class Inbound(RunInterceptor):
            def __init__(self, next: WorkflowInboundInterceptor) -> None:
                super().__init__(next, host)

        self._inbound = Inbound

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return next if self.relay is None else RelayInterceptor(next, self.relay)

    def workflow_interceptor_class(
        self, input: WorkflowInterceptorClassInput
    ) -> type[WorkflowInboundInterceptor]:
        return self._inbound


class _Covers(Interceptor):
    def __init__(self, covers: Covers, budget: Budget | None, relay: Relay | None) -> None:
        self._covering = Covering(covers, relay.links) if relay else None

        class Inbound(CoveredCalls):
            def __init__(self, next: WorkflowInboundInterceptor) -> None:
                super().__init__(next, covers, budget)

        self._inbound = Inbound

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return next if self._covering is None else CoverInterceptor(next, self._covering)

    def workflow_interceptor_class(
        self, input: WorkflowInterceptorClassInput
    ) -> type[WorkflowInboundInterceptor]:
        return self._inbound


def _workflows(config: WorkerConfig, ahead: WorkerConfig) -> list[type]:
    workflows = list(config.get("workflows", ()))
    if not ahead.get("workflows") and (
        ahead.get("activities") or ahead.get("nexus_service_handlers")
    ):
        return []  # it would take workflow tasks that are meant for another worker
    others = [each for each in workflows if each is not CallWorkflow]
    return [*others, VersionedCallWorkflow if version_of(ahead) else CallWorkflow]


def _by_name(guards: Iterable[Guard[Any]]) -> dict[str, Guard[Any]]:
    found: dict[str, Guard[Any]] = {}
    for given in guards:
        if not isinstance(given, Guard):
            raise ValueError(f"RecloserPlugin(guards=) takes Guards, not {given!r}")
        for guard in with_companions(given):
            if found.setdefault(guard.name, guard) is not guard:
                raise ValueError(f"guard {guard.name!r}: duplicate name; each guard needs its own")
    return found


def _sinks(alerts: str | Sink | Sequence[str | Sink] | None) -> tuple[Sink, ...]:
    given = [alerts] if isinstance(alerts, str) or callable(alerts) else list(alerts or ())
    sinks = tuple(Webhook(each) if isinstance(each, str) else each for each in given)
    if not all(map(callable, sinks)):
        raise ValueError("RecloserPlugin(alerts=) takes URLs, Webhooks, functions and activities")
    return sinks


def _is_default(converter: DataConverter) -> bool:
    return converter.payload_converter_class is DefaultPayloadConverter


def _with_pydantic(converter: DataConverter) -> DataConverter:
    return replace(converter, payload_converter_class=Converter)


def _passing_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    """The sandbox would otherwise import recloser again for every workflow run."""
    runner = runner or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    modules = ("recloser", "annotated_types", "typing_inspection")
    return replace(runner, restrictions=runner.restrictions.with_passthrough_modules(*modules))
