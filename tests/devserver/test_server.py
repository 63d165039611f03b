import asyncio
import os
import signal
import socket
import urllib.request

import pytest
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes
from temporalio.service import RPCError

from recloser.breakers.base.names import SEARCH_ATTRIBUTES
from recloser.devserver.binary import ServerError, find_binary
from recloser.devserver.server import LocalServer, database_in_use
from tests.fleet import until
from tests.interpreter import python

OWNER = """
import asyncio, pathlib, signal, sys
from recloser.devserver.server import LocalServer

async def main():
    interrupted = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, interrupted.set)
    async with LocalServer(database=pathlib.Path(sys.argv[1])) as server:
        print(server.pid, flush=True)
        await interrupted.wait()
        print(await (await server.connect()).service_client.check_health(), flush=True)
        await asyncio.Event().wait()

asyncio.run(main())
"""


async def start_tagged(client, workflow_id):
    pairs = [SearchAttributePair(SearchAttributeKey.for_keyword(n), "x") for n in SEARCH_ATTRIBUTES]
    await client.start_workflow(
        "Any", id=workflow_id, task_queue="nobody", search_attributes=TypedSearchAttributes(pairs)
    )


async def test_servers_started_at_once_are_separate_silent_and_ready(capfd):
    servers = [LocalServer(ui=True), LocalServer(), LocalServer()]
    try:
        await asyncio.gather(*(server.start() for server in servers))
        for server in servers:
            await start_tagged(await server.connect(), "the-same-id")
        with urllib.request.urlopen(servers[0].ui_url) as page:
            assert b"<html" in page.read()
    finally:
        await asyncio.gather(*(server.stop() for server in servers))
    assert servers[1].ui_url is None
    assert capfd.readouterr().out == ""


async def test_a_killed_server_comes_back_with_its_address_and_its_workflows(tmp_path):
    async with LocalServer(database=tmp_path / "new folder" / "state.db") as server:
        address, pid = server.address, server.pid
        await start_tagged(await server.connect(), "kept")
        await server.restart(kill=True)
        assert server.address == address
        assert server.pid != pid
        kept = await (await server.connect()).get_workflow_handle("kept").describe()
        assert kept.workflow_type == "Any"


async def test_search_attributes_are_added_to_a_database_made_without_them(tmp_path):
    database = tmp_path / "state.db"
    database.touch()
    async with LocalServer(database=database, search_attributes=False) as server:
        with pytest.raises(RPCError, match="search attribute"):
            await start_tagged(await server.connect(), "tagged")
        with pytest.raises(ServerError, match="in use by another server"):
            await LocalServer(database=database).start()
    async with LocalServer(database=database) as server:
        await start_tagged(await server.connect(), "tagged")


async def test_the_server_survives_ctrl_c_but_not_the_death_of_its_owner(tmp_path):
    database = tmp_path / "state.db"
    owner = await asyncio.create_subprocess_exec(
        *python(OWNER),
        database,
        stdout=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    try:
        assert os.getsid(int(await owner.stdout.readline())) != owner.pid
        os.killpg(owner.pid, signal.SIGINT)
        assert await owner.stdout.readline() == b"True\n"
        assert database_in_use(database)
    finally:
        owner.kill()
        await owner.wait()
    await until(lambda: not database_in_use(database))


@pytest.mark.parametrize("option", ["port", "ui_port", "metrics_port"])
async def test_a_taken_port_is_named(option):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ServerError, match=f"port {port} is taken"):
            await LocalServer(ui=True, **{option: port}).start()


async def test_a_free_port_lost_to_a_rival_is_chosen_again(tmp_path, monkeypatch):
    loses_once = tmp_path / "temporal"
    loses_once.write_text(
        f'#!/bin/sh\nmkdir "{tmp_path}/lost" || exec "{await find_binary()}" "$@"\n'
        "echo 'Error: listen tcp: bind: address already in use' >&2; exit 1\n"
    )
    loses_once.chmod(0o755)
    monkeypatch.setenv("RECLOSER_TEMPORAL_CLI", str(loses_once))
    async with LocalServer() as server:
        assert await (await server.connect()).service_client.check_health()
    assert (tmp_path / "lost").exists()


async def test_a_file_that_is_no_database_is_named_in_one_line_and_kept(tmp_path):
    database = tmp_path / "state.db"
    database.write_text("notes " * 1000)
    with pytest.raises(ServerError, match=r"^cannot use the database .*state\.db.*afresh$"):
        await LocalServer(database=database).start()
    assert database.read_text() == "notes " * 1000
