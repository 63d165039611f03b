"""The default recall store: memories in SQLite, found by their words."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from recloser.activities.store_file import StoreError, StoreFile
from recloser.activities.store_tenant import Tenant
from recloser.breakers.memories import Memory, digest
from recloser.breakers.values import Duration, Frozen, count, seconds

__all__ = ["Loaded", "Store", "StoreError"]

_FIND_NAMESPACE = "SELECT key FROM namespaces WHERE name = ?"
_SURROGATE = re.compile("[\ud800-\udfff]")


class Loaded(Frozen):
    added: int = 0
    updated: int = 0
    unchanged: int = 0


class Store:
    """Safe for many threads, and for many processes on one host.

    Its methods block, wait up to `timeout` for another writer, and raise StoreError. Keep one
    for each file: its first write checks the whole file.
    """

    def __init__(self, path: str | PathLike[str], *, timeout: Duration = 5) -> None:
        self._file = StoreFile(Path(path), seconds(timeout, "Store(timeout=)"))

    def remember(
        self,
        rows: Iterable[tuple[str | None, str]],
        namespace: str = "",
        *,
        source: str | None = None,
    ) -> Loaded:
        """Load (id, text) rows: all of them, or none. Of rows with one id, the last counts.

        `source` is the digest of the transcript that they came from, for `has_observed`.
        """
        # Read first, so that a slow or failing iterable never holds the lock.
        checked = [_checked(number, *row) for number, row in enumerate(rows, start=1)]
        added = updated = 0
        with self._writing(namespace) as tenant:
            for id, text in dict(checked).items():
                known = tenant.text_of(id)
                if known == text or (known is None and tenant.merged_away(id, text)):
                    continue
                if known is None:
                    added += 1
                else:
                    updated += 1
                    tenant.delete(id)
                tenant.insert(id, text)
            if source is not None:
                tenant.rows("INSERT OR IGNORE INTO observed VALUES (?, ?)", source)
        return Loaded(added=added, updated=updated, unchanged=len(checked) - added - updated)

    def search(self, query: str, namespace: str = "", limit: int = 5) -> list[Memory]:
        """The memories that best match any words of the query, best first."""
        limit = count(limit, "limit")
        with self._reading(namespace) as tenant:
            return tenant.search(query, limit) if tenant else []

    def count(self, namespace: str = "") -> int:
        found = self._read(namespace, "SELECT memories FROM namespaces WHERE key = ?")
        return int(found[0][0]) if found else 0

    def has_observed(self, digest: str, namespace: str = "") -> bool:
        query = "SELECT 1 FROM observed WHERE namespace = ? AND digest = ?"
        return bool(self._read(namespace, query, digest))

    def sources(self, id: str, namespace: str = "") -> list[str]:
        """The ids that a merged memory came from."""
        query = "SELECT sources FROM memories WHERE namespace = ? AND id = ?"
        return [each for (ids,) in self._read(namespace, query, id) for each in json.loads(ids)]

    def memories(self, namespace: str = "") -> list[Memory]:
        """Every memory, oldest first: for an index of your own."""
        query = "SELECT id, text FROM memories WHERE namespace = ? ORDER BY key"
        return [Memory(id=id, text=text) for id, text in self._read(namespace, query)]

    def unreflected(
        self, namespace: str = "", limit: int = 20, *, at_random: bool = False
    ) -> list[Memory]:
        """The oldest memories that no reflection has considered in their present form, or any."""
        query = f"""SELECT id, text FROM memories WHERE key IN (
                        SELECT key FROM memories WHERE namespace = ? AND NOT reflected
                        ORDER BY {"random()" if at_random else "key"} LIMIT ?
                    ) ORDER BY key"""
        found = self._read(namespace, query, count(limit, "limit"))
        return [Memory(id=id, text=text) for id, text in found]

    def apply_reflection(
        self,
        namespace: str,
        considered_ids: Iterable[str | Memory],
        merged: Iterable[tuple[str, Sequence[str], bool]],
        *,
        settles: bool = True,
    ) -> int:
        """Put each (text, source ids, lasting) in place of its sources; return how many went.

        A merge is left undone, and its sources unreflected, if one of them has gone meanwhile.
        Pass the memories in place of their ids, and the same holds for one that has changed.
        Unless it `settles` them, all are left for a later reflection.
        """
        seen = dict(
            (each.id, each.text) if isinstance(each, Memory) else (each, None)
            for each in considered_ids
        )
        replaced = 0
        with self._writing(namespace) as tenant:
            done = {
                id
                for id, text in seen.items()
                if (known := tenant.text_of(id)) is not None and text in (None, known)
            }
            for number, (text, sources, lasting) in enumerate(merged, start=1):
                if not sources or not seen.keys() >= set(sources):
                    raise ValueError(f"Merge {number} must cite considered ids, not {sources!r}")
                if done.issuperset(sources):
                    text = _checked(number, None, text)[1]
                    replaced += tenant.merge(text, sources, lasting, reflected=settles)
                done.difference_update(sources)
            for id in done if settles else ():
                tenant.rows("UPDATE memories SET reflected = 1 WHERE namespace = ? AND id = ?", id)
        return replaced

    def _read(self, namespace: str, query: str, *values: object) -> list[tuple[Any, ...]]:
        with self._reading(namespace) as tenant:
            return tenant.rows(query, *values) if tenant else []

    @contextmanager
    def _reading(self, namespace: str) -> Iterator[Tenant | None]:
        with self._file.reading() as db:
            found = db and db.execute(_FIND_NAMESPACE, [_name(namespace)]).fetchone()
            yield Tenant(db, *found) if db and found else None

    @contextmanager
    def _writing(self, namespace: str) -> Iterator[Tenant]:
        name = [_name(namespace)]
        with self._file.writing() as db:
            db.execute("INSERT OR IGNORE INTO namespaces (name) VALUES (?)", name)
            yield Tenant(db, *db.execute(_FIND_NAMESPACE, name).fetchone())


def _name(namespace: str) -> bytes:
    if not isinstance(namespace, str):
        raise ValueError(f"A namespace must be text, not {namespace!r}")
    return namespace.encode(errors="surrogatepass")


def _checked(number: int, id: str | None, text: str) -> tuple[str, str]:
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"Row {number} has no text; nothing was stored")
    if id is not None and (not isinstance(id, str) or _SURROGATE.search(id)):
        raise ValueError(f"Row {number} has an id that is not text: {id!r}; nothing was stored")
    text = _SURROGATE.sub("\ufffd", text)
    return id or digest(text), text
