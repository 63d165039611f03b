"""The operator's side: reading and signalling from any client."""

from recloser.client.breakers import Breakers

__all__ = ["Breakers"]
