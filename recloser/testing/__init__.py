"""A local Temporal server and a scriptable provider, both on loopback."""

from recloser.testing.behaviours import Request, answer, broken, error, events, raw, reset, silence
from recloser.testing.provider import Provider
from recloser.testing.server import LocalServer, ServerError

__all__ = [
    "LocalServer",
    "Provider",
    "Request",
    "ServerError",
    "answer",
    "broken",
    "error",
    "events",
    "raw",
    "reset",
    "silence",
]
