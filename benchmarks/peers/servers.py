"""The servers that some systems share their state through, on loopback."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from recloser import Breakers
from recloser.testing import LocalServer, ServerError

_HOST = "127.0.0.1"


def find_redis() -> Path:
    """redis-server from PATH, or else from conda-forge, kept in the user's cache."""
    if found := shutil.which("redis-server"):
        return Path(found)
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "recloser" / "redis"
    binary = folder / "bin" / "redis-server"
    if not binary.exists() and (micromamba := shutil.which("micromamba")):
        print(f"Installing Redis from conda-forge into {folder}", file=sys.stderr)
        create = [micromamba, "create", "--yes", "--quiet", "--prefix", str(folder)]
        package = ["--override-channels", "-c", "conda-forge", "redis-server"]
        subprocess.run([*create, *package], stdout=sys.stderr)
    if not binary.exists():
        raise ServerError(
            "two of the peers need redis-server on PATH: `apt-get install redis-server` or "
            "`brew install redis`. With micromamba on PATH, it is fetched from conda-forge."
        )
    return binary


@asynccontextmanager
async def redis_server() -> AsyncIterator[str]:
    with socket.create_server((_HOST, 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        options = ["--bind", _HOST, "--port", str(port), "--save", "", "--dir", folder]
        process = subprocess.Popen([find_redis(), *options], stdout=subprocess.DEVNULL)
        try:
            await _until_listening(port)
            yield f"{_HOST}:{port}"
        finally:
            process.kill()
            process.wait()


@asynccontextmanager
async def temporal_server() -> AsyncIterator[str]:
    async with LocalServer() as server:
        await Breakers(await server.connect()).setup()
        yield server.address


async def _until_listening(port: int) -> None:
    for _ in range(200):
        with suppress(ConnectionError), socket.create_connection((_HOST, port), timeout=1):
            return
        await asyncio.sleep(0.05)
    raise ServerError(f"redis-server did not start on port {port}")
