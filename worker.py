"""The worker that docker-compose.yml runs. Copy it, and name your own module."""

import asyncio
import logging

from recloser.worker import serve

if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    asyncio.run(serve("examples/triage.py"))
