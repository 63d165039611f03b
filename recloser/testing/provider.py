"""A scriptable model provider on loopback, which speaks OpenAI's and Anthropic's protocols."""

import asyncio
import contextlib
import json
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Callable
from http.client import responses
from typing import Self, TypeAlias

from recloser.activities.models.endpoints import variable
from recloser.testing.behaviours import Request, Response, answer, error

Scripted: TypeAlias = "str | Response | Callable[[Request], Scripted]"


class Provider:
    """An HTTP server that replies as scripted, on a thread of its own.

    with Provider() as provider:
        provider.script("small", error(503), "hello")
        os.environ.update(provider.env("fake"))  # Model("fake:small") now reaches it
    """

    def __init__(self, port: int = 0) -> None:
        self._port = port
        self._lock = threading.Lock()
        self._scripts: dict[str, deque[Scripted]] = {}
        self._requests: list[Request] = []
        self._writers: set[asyncio.StreamWriter] = set()
        self._script_error: Exception | None = None

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", self._port), backlog=1024)
        self._port = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(listener,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        """Stop, and raise what a scripted function raised, so that its asserts count."""
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        failure, self._script_error = self._script_error, None
        if failure is not None and kind is None:
            raise failure

    @property
    def url(self) -> str:
        """The base URL for either SDK: the end of a request's path picks the protocol."""
        if not self._port:
            raise RuntimeError("the provider has no port yet: use `with Provider() as provider:`")
        return f"http://127.0.0.1:{self._port}"

    @property
    def connections(self) -> int:
        """How many connections are open."""
        return len(self._writers)

    def env(self, name: str = "fake") -> dict[str, str]:
        """The environment that sends the models of provider `name` here."""
        return {variable(name, "BASE_URL"): self.url}

    def script(self, model: str, *replies: Scripted) -> None:
        """Replace a model's replies. They are given in order, and the last one repeats."""
        if not replies:
            raise ValueError(f"script({model!r}) needs at least one reply")
        for reply in replies:
            if not isinstance(reply, str | Response) and not callable(reply):
                raise TypeError(f"a reply is text, a behaviour or a function, not {reply!r}")
        with self._lock:
            self._scripts[model] = deque(replies)

    def requests(self, model: str | None = None) -> list[Request]:
        """The requests so far, oldest first."""
        with self._lock:
            return [each for each in self._requests if model is None or each.model == model]

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        server = await asyncio.start_server(self._converse, sock=listener, backlog=1024)
        await self._stop.wait()
        server.close()
        for writer in self._writers:
            writer.transport.abort()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writers.add(writer)
        # A cancellation is the provider stopping; the others are clients leaving.
        with contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            connection = writer.get_extra_info("socket")
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                response = self._respond(await _receive(reader))
                await _send(response, writer)
                if response.then != "end":
                    break
            if response.then == "silence":
                await reader.read()
            else:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.transport.abort()
        self._writers.discard(writer)

    def _respond(self, request: Request) -> Response:
        with self._lock:
            self._requests.append(request)
            script = self._scripts.get(request.model)
            if script is None:
                missing = f"The model `{request.model}` does not exist: it has no script"
                return error(404, missing, code="model_not_found")(request)
            reply = script.popleft() if len(script) > 1 else script[0]
        try:
            while not isinstance(reply, Response):
                reply = answer(reply) if isinstance(reply, str) else reply(request)
        except Exception as failure:
            self._script_error = self._script_error or failure
            return error(500, f"The script raised {failure!r}")(request)
        return reply


async def _receive(reader: asyncio.StreamReader) -> Request:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
    pairs = (line.partition(":") for line in lines)
    headers = {name.lower(): value.strip() for name, _, value in pairs}
    content = await reader.readexactly(int(headers.get("content-length", 0)))
    try:
        body = json.loads(content)
    except ValueError:
        body = None
    return Request(first.split()[1], headers, body if isinstance(body, dict) else {}, time.time())


async def _send(response: Response, writer: asyncio.StreamWriter) -> None:
    if response.delay:
        await asyncio.sleep(response.delay)
    if response.status is None:
        return
    headers = {name.lower(): value for name, value in response.headers.items()}
    if isinstance(response.body, bytes):
        headers.setdefault("content-length", str(len(response.body)))
    else:
        headers["transfer-encoding"] = "chunked"
    status = f"HTTP/1.1 {response.status} {responses.get(response.status, 'Unknown')}\r\n"
    head = (status + "".join(f"{n}: {v}\r\n" for n, v in headers.items()) + "\r\n").encode()
    if isinstance(response.body, bytes):
        writer.write(head + response.body)
        await writer.drain()
        return
    writer.write(head)
    for piece in response.body:
        if isinstance(piece, bytes) and piece:
            writer.write(b"%x\r\n%b\r\n" % (len(piece), piece))
            await writer.drain()
        # Even with no pause, an endless body must let other connections have their turn.
        await asyncio.sleep(0 if isinstance(piece, bytes) else piece)
    if response.then == "end":
        writer.write(b"0\r\n\r\n")
    await writer.drain()
