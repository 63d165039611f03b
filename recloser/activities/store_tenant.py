"""One namespace of the recall store: its rows, and the search over them.

Every indexed term begins with its namespace's key. So a search reads only its own tenant's part
of the index, and no tenant's memories bear on another's scores.
"""

import json
from collections.abc import Sequence
from itertools import accumulate, islice
from sqlite3 import Connection
from typing import Any

from recloser.breakers.memories import Memory, digest
from recloser.breakers.terms import rarity, relevance, terms

# These bound the work of a search, whatever the query and however large the store.
TERMS_READ = 1000
TERMS_USED = 32
MATCHES_RANKED = 4000
SHORTLIST = 100

LASTING_BOOST = 1.1


class Tenant:
    """One namespace, within one transaction."""

    def __init__(self, db: Connection, key: int) -> None:
        self._db, self._key = db, key

    def rows(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        """Run a statement whose first parameter is the namespace."""
        return self._db.execute(statement, (self._key, *values)).fetchall()

    def text_of(self, id: str) -> str | None:
        found = self.rows("SELECT text FROM memories WHERE namespace = ? AND id = ?", id)
        return str(found[0][0]) if found else None

    def merged_away(self, id: str, text: str) -> bool:
        query = "SELECT 1 FROM merged_away WHERE namespace = ? AND id = ? AND digest = ?"
        return bool(self.rows(query, id, digest(text)))

    def insert(self, id: str, text: str) -> None:
        indexed = self._terms(text)
        statement = "INSERT INTO memories (namespace, id, text, length) VALUES (?, ?, ?, ?)"
        key = self._db.execute(statement, (self._key, id, text, len(indexed))).lastrowid
        self._db.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", (key, " ".join(indexed)))

    def delete(self, id: str) -> None:
        memory = "FROM memories WHERE namespace = ? AND id = ?"
        self.rows(f"DELETE FROM words WHERE rowid = (SELECT key {memory})", id)
        self.rows(f"DELETE {memory}", id)

    def merge(self, text: str, sources: Sequence[str], lasting: bool, *, reflected: bool) -> int:
        texts = {id: self.text_of(id) or "" for id in sources}
        # A source that already says it keeps its id, which outputs may cite.
        kept = next((id for id in sources if texts[id] == text), digest(text))
        while self.text_of(kept) not in (None, text):
            kept = digest(kept)
        if self.text_of(kept) is None:
            self.insert(kept, text)
        replaced = [id for id in texts if id != kept]
        for id in replaced:
            self.rows("INSERT OR IGNORE INTO merged_away VALUES (?, ?, ?)", id, digest(texts[id]))
            self.delete(id)
        memory = "WHERE namespace = ?1 AND id = ?2"
        ((earlier,),) = self.rows(f"SELECT sources FROM memories {memory}", kept)
        cited = json.dumps(list(dict.fromkeys([*json.loads(earlier), *sources])))
        changes = "sources = ?3, lasting = lasting OR ?4, reflected = reflected OR ?5"
        self.rows(f"UPDATE memories SET {changes} {memory}", kept, cited, lasting, reflected)
        return len(replaced)

    def search(self, query: str, limit: int) -> list[Memory]:
        holders = self._rarest_terms(query)
        if not holders:
            return []
        ((memories, length),) = self.rows("SELECT memories, terms FROM namespaces WHERE key = ?")
        weights = {term: rarity(number, memories) for term, number in holders.items()}
        shortlist = self.rows(
            """SELECT id, text, lasting, terms FROM (
                   SELECT rowid FROM words WHERE words MATCH ?2 ORDER BY bm25(words) LIMIT ?3
               ) AS best
               CROSS JOIN memories ON key = best.rowid CROSS JOIN words ON words.rowid = key
               WHERE namespace = ?1""",
            _match(holders, memories, limit),
            min(memories, max(SHORTLIST, limit)),
        )
        # Scored again, because FTS5 weighs terms by the size of the whole store.
        found = [
            Memory(
                id=id,
                text=text,
                score=relevance(held.split(" "), weights, length / memories)
                * (LASTING_BOOST if lasting else 1),
            )
            for id, text, lasting, held in shortlist
        ]
        return sorted(found, key=lambda memory: (-memory.score, memory.id))[:limit]

    def _rarest_terms(self, query: str) -> dict[str, int]:
        """The query's known terms, rarest first, with the number of memories that hold each."""
        lookup = "SELECT doc, term FROM vocabulary WHERE term = ?"
        asked = islice(dict.fromkeys(self._terms(query)), TERMS_READ)
        known = sorted(row for term in asked for row in self._db.execute(lookup, [term]))
        return {term: holders for holders, term in known[:TERMS_USED]}

    def _terms(self, text: str) -> list[str]:
        return [f"{self._key}x{term}" for term in terms(text)]


def _match(holders: dict[str, int], memories: int, limit: int) -> str:
    """An FTS5 query for the memories that hold one of the rarer terms.

    Ranking all that hold a common word is what makes a search slow. Such words still help to
    rank, unless they are so common as to say nothing.
    """
    # A term is let in while the rarer ones may match too few, or if it stays within the bound.
    totals = accumulate(holders.values())
    rare = [
        term
        for (term, number), total in zip(holders.items(), totals, strict=True)
        if total <= MATCHES_RANKED or total - number < limit
    ]
    common = [term for term in list(holders)[len(rare) :] if holders[term] < memories / 4]
    any_rare, any_term = (" OR ".join(f'"{term}"' for term in of) for of in (rare, rare + common))
    return f"({any_rare}) AND ({any_term})" if common else any_rare
