"""`recloser worker` and `recloser dev`."""

import gc

from temporalio.runtime import Runtime, TelemetryConfig

from recloser.activities.links.telemetry import prometheus
from recloser.breakers.base.text import brief
from recloser.cli.connection import connect, connect_embedded
from recloser.cli.errors import CommandError
from recloser.cli.output import say
from recloser.cli.running import load_app
from recloser.reporting import schedule_report
from recloser.worker import stop_requested


async def serve(
    name: str,
    task_queue: str,
    metrics: str | None,
    embedded_ports: tuple[int | None, int | None] | None,
) -> int:
    app = load_app(name)
    if not (app.guards or app.workflows or app.activities):
        raise CommandError(f"{name} has no guard, workflow or activity at its top level")
    plugins, runtime = [app.plugin()], _runtime(metrics)
    if embedded_ports is None:
        connecting = connect(plugins=plugins, embedded="never", runtime=runtime)
    else:
        connecting = connect_embedded(*embedded_ports, plugins, runtime)
    async with connecting as connection, app.worker(connection.client, task_queue):
        stop = stop_requested()
        if embedded_ports is not None:
            await schedule_report(connection.client)
        address = connection.client.service_client.config.target_host
        guards = ", ".join(guard.name for guard in app.guards) or "no guards"
        say(f"Serving {name} ({guards}) on task queue {task_queue} at {address}. Ctrl-C stops.")
        if connection.ui_url:
            say(f"The Temporal UI is at {connection.ui_url}")
        _collect_as_usual()
        await stop.wait()
        gc.unfreeze()  # or the exit would not close the app's files, and lose what they buffer
    return 0


def _collect_as_usual() -> None:
    """The threshold that speeds the start would let finished workflows pile up for minutes."""
    gc.freeze()
    gc.set_threshold(2000)


def _runtime(metrics: str | None) -> Runtime | None:
    if metrics is None:
        return None
    try:
        return Runtime(telemetry=TelemetryConfig(metrics=prometheus(metrics)))
    except (ValueError, RuntimeError) as error:
        raise CommandError(f"cannot serve metrics at {metrics}: {brief(error)}") from None
