"""Writes a recall store of each kind, with something in every table."""

import gzip
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from benchmarks.postgres import PostgresServer, find_binaries
from recloser.memory.store.upkeep import UpkeepStore

# RECLOSER_FIXTURES names a trial recording.
FIXTURES = Path(os.environ.get("RECLOSER_FIXTURES") or Path(__file__).parents[1] / "fixtures")
TENANTS = ("", "acme")
QUERIES = ("charged fees", "lives", "银行", "cafe")


def fill(store):
    store.remember(
        [("fees", "No fees are charged."), ("twin", "No fees are charged"), (None, "Go")]
    )
    store.remember([("note", "The café is by the 银行."), ("gone", "Soon forgotten")], "acme")
    store.forget(["gone"], "acme")
    store.apply_observations("acme", ["The user lives in Lisbon", "The user lives here"], "seen")
    twins = {each.id: each.text for each in store.memories()[:2]}
    store.apply_reflection("", twins, [(twins["fees"], list(twins), True)])


def contents(store):
    """All that a store tells of itself, as JSON data."""

    def data(memories):
        return [each.to_wire() for each in memories]

    return {
        tenant: {
            "count": store.count(tenant),
            "memories": data(memories := store.memories(tenant)),
            "sources": {each.id: data(store.sources(each.id, tenant)) for each in memories},
            "unreflected": data(store.unreflected(tenant)),
            "observed": store.has_observed("seen", tenant),
            "found": {query: [hit.id for hit in store.search(query, tenant)] for query in QUERIES},
        }
        for tenant in TENANTS
    }


def record(folder, name):
    """Beside the stores goes what each held when it was written."""
    folder.mkdir(parents=True, exist_ok=True)
    binaries = find_binaries()
    with tempfile.TemporaryDirectory() as scratch, PostgresServer(binaries) as server:
        held = {}
        for kind, location in {"sqlite": f"{scratch}/store", "postgres": server.url()}.items():
            fill(store := UpkeepStore(location))
            held[kind] = contents(store)
        with (folder / f"{name}.json").open("x", encoding="utf-8") as file:
            print(json.dumps(held, ensure_ascii=False), file=file)
        file = Path(scratch, "store").read_bytes()
        (folder / f"{name}.sqlite.gz").write_bytes(gzip.compress(file, mtime=0))
        command = [binaries / "pg_dump", "--inserts", "--no-owner", "-n", "recloser", server.url()]
        dump = subprocess.run(command, check=True, capture_output=True).stdout
    # Without comments, the session's settings and psql's own commands, any client can load it.
    statements = re.sub(rb"(?m)^(--|\\|SET |SELECT pg_catalog.set_config).*\n|^\n", b"", dump)
    (folder / f"{name}.postgres.sql.gz").write_bytes(gzip.compress(statements, mtime=0))
