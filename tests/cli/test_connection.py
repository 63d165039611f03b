import asyncio
import json
import os
import socket
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from recloser.cli.connection import connect, connect_embedded
from recloser.cli.errors import CommandError
from recloser.devserver.server import LocalServer, database_in_use
from tests.fleet import until
from tests.interpreter import python

DATABASE = Path(".recloser/temporal.db")

COMMAND = """
import asyncio, sys
from recloser.cli.connection import connect

async def main():
    async with connect(embedded="create") as connection:
        print(connection.client.service_client.config.target_host, connection.owns_server)
        sys.stdin.read()

asyncio.run(main())
"""


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "none.toml"))


@pytest.fixture
async def command():
    """Starts a process that stays connected until its stdin closes."""
    started = []

    async def start():
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*python(COMMAND), stdin=pipe, stdout=pipe)
        started.append(process)
        return process, *(await process.stdout.readline()).decode().split()

    yield start
    for process in started:
        await process.communicate(b"\n")


def address_of(connection):
    return connection.client.service_client.config.target_host


async def server_ends():
    await until(lambda: not database_in_use(DATABASE))


async def refusal(connecting):
    with pytest.raises(CommandError) as caught:
        async with connecting:
            pass
    return str(caught.value)


async def test_a_configured_server_wins_and_its_namespace_is_checked(monkeypatch):
    async with LocalServer() as server:
        monkeypatch.setenv("TEMPORAL_ADDRESS", server.address)
        monkeypatch.setenv("TEMPORAL_API_KEY", "")
        async with connect(embedded="create") as connection:
            assert (address_of(connection), connection.owns_server) == (server.address, False)
        monkeypatch.setenv("TEMPORAL_NAMESPACE", "mistyped")
        assert "mistyped is not found" in await refusal(connect(embedded="create"))
        monkeypatch.setenv("TEMPORAL_API_KEY", "sk-secret")
        assert "does not speak TLS" in await refusal(connect(embedded="create"))
    assert not DATABASE.parent.exists()


@pytest.mark.parametrize(
    ("listening", "key", "cause"),
    [
        (False, "sk-secret", "connection refused"),
        (True, "sk-secret", "no answer within"),
        (False, "sk-secret\nwrapped", ""),
    ],
)
async def test_an_unreachable_server_is_named_without_the_key(monkeypatch, listening, key, cause):
    monkeypatch.setattr("recloser.cli.connection._CONNECT_SECONDS", 0.5 if listening else 60)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        monkeypatch.setenv("TEMPORAL_ADDRESS", address)
        monkeypatch.setenv("TEMPORAL_API_KEY", key)
        message = await refusal(connect(embedded="create"))
    assert f"{address}: {cause}" in message
    assert "sk-secret" not in message


async def test_without_a_database_the_error_says_what_to_do_and_leaves_nothing():
    message = await refusal(connect(embedded="existing"))
    assert "recloser dev" in message
    assert "TEMPORAL_ADDRESS" in message
    assert not DATABASE.parent.exists()


async def test_the_next_command_finds_the_state_even_if_a_stranger_has_the_old_address():
    async with connect(embedded="create") as first:
        await first.client.start_workflow("Any", id="kept", task_queue="nobody")
    await server_ends()
    async with LocalServer() as stranger:
        stale = {"address": stranger.address, "ui_url": None}
        Path(".recloser/server.json").write_text(json.dumps(stale))
        async with connect(embedded="existing") as second:
            assert (await second.client.get_workflow_handle("kept").describe()).id == "kept"
    assert Path(".recloser/.gitignore").read_text() == "*\n"
    assert Path(".recloser").stat().st_mode & 0o777 == 0o700


async def test_commands_started_at_once_share_a_server_that_ends_with_its_last_user(command):
    (one, *one_saw), (two, *two_saw) = await asyncio.gather(command(), command())
    assert one_saw[0] == two_saw[0]
    assert {one_saw[1], two_saw[1]} == {"True", "False"}
    async with connect(embedded="existing") as last:
        assert address_of(last) == one_saw[0]
        await asyncio.gather(one.communicate(b"\n"), two.communicate(b"\n"))
        await last.client.start_workflow("Any", id="still-served", task_queue="nobody")
    await server_ends()


async def test_dev_is_joined_is_alone_in_its_folder_and_stops_regardless():
    async with AsyncExitStack() as outlasting:
        async with connect_embedded(port=None, ui_port=None) as dev:
            joined = await outlasting.enter_async_context(connect(embedded="create"))
            assert (address_of(joined), joined.owns_server) == (address_of(dev), False)
            assert joined.ui_url == dev.ui_url is not None
            message = await refusal(connect_embedded(port=None, ui_port=None))
            assert message == "another `recloser dev` is running in this folder"
        assert not database_in_use(DATABASE)


async def test_dev_waits_for_a_short_command_to_finish():
    async def dev():
        async with connect_embedded(port=None, ui_port=None) as connection:
            return connection.ui_url

    async with connect(embedded="create"):
        waiting = asyncio.create_task(dev())
        done, _ = await asyncio.wait([waiting], timeout=0.2)
        assert not done
    assert (await waiting).startswith("http://127.0.0.1:")


async def test_dev_names_a_taken_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is taken" in await refusal(connect_embedded(port=port, ui_port=None))
