"""The recall stores of every release since format 2 open whole, and take more."""

import gzip
import json

import psycopg
import pytest

from recloser.memory.store.upkeep import UpkeepStore
from tests.compatibility.replay import differences
from tests.compatibility.stores import FIXTURES, contents

each_release = pytest.mark.parametrize(
    "listing", sorted(FIXTURES.glob("stores/*.json")), ids=lambda listing: listing.stem
)


def stored(listing, suffix):
    return gzip.decompress(listing.with_suffix(suffix).read_bytes())


def check(store, listing, kind):
    held = json.loads(listing.read_text(encoding="utf-8"))[kind]
    assert list(differences(held, contents(store))) == []
    assert store.remember([("new", "Fees have returned")]).added == 1
    assert store.forget(["twin"]) == 1
    assert {each.id for each in store.search("fees")} == {"fees", "new"}


@each_release
def test_a_sqlite_store_opens_whole(listing, tmp_path):
    (tmp_path / "store").write_bytes(stored(listing, ".sqlite.gz"))
    check(UpkeepStore(tmp_path / "store"), listing, "sqlite")


@each_release
def test_a_postgresql_store_opens_whole(listing, url):
    with psycopg.connect(url) as db:
        db.execute(stored(listing, ".postgres.sql.gz"))
    check(UpkeepStore(url), listing, "postgres")
