"""A thousand guards, in a module that the sandbox does not import again for each run."""

from benchmarks.plain_app import echo
from recloser import Guard

GUARDS = [Guard(f"bench.echo{number}", routes=[echo], fallback=str) for number in range(1000)]
