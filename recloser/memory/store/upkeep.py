"""What observe and reflect need of the store, and users do not."""

from collections.abc import Iterable, Mapping, Sequence

from recloser.breakers.recall.memories import Memory
from recloser.memory.store.store import Loaded, Store, checked_rows, load
from recloser.memory.store.tenant import ONE


class UpkeepStore(Store):
    def exists(self) -> bool:
        """Whether it was ever written to."""
        return self._backend.exists()

    def has_observed(self, digest: str, namespace: str = "") -> bool:
        query = "SELECT 1 FROM observed WHERE namespace = ?1 AND digest = ?2"
        return bool(self._read(namespace, query, digest))

    def apply_observations(self, namespace: str, texts: Iterable[str], done: str | None) -> Loaded:
        """Store the memories, and mark as observed the transcript whose digest is `done`."""
        rows = checked_rows((None, text) for text in texts)
        with self._writing(namespace) as tenant:
            if done is not None:
                tenant.mark_observed(done)
            loaded = load(tenant, rows)
            # A fact that is stated again is the latest word on its subject.
            for id, _ in rows:
                tenant.renew(id, tenant.now())
        return loaded

    def unreflected(self, namespace: str = "", limit: int = 20) -> list[Memory]:
        """Some memories that no reflection has considered in their present form, oldest first.

        They are picked at random, so that a batch that keeps failing does not hold up the rest.
        """
        query = """SELECT id, text FROM memories WHERE key IN (
                       SELECT key FROM memories WHERE namespace = ?1 AND NOT reflected
                       ORDER BY random() LIMIT ?2
                   ) ORDER BY key"""
        return [Memory(id=id, text=text) for id, text in self._read(namespace, query, limit)]

    def apply_reflection(
        self,
        namespace: str,
        considered: Mapping[str, str],
        merged: Iterable[tuple[str, Sequence[str], bool]],
        settles: bool = True,
    ) -> int:
        """Put each (text, source ids, lasting) in place of its sources; return how many went.

        `considered` has the texts by id. A merge is left undone, and its sources unreflected, if
        one of them has gone or changed meanwhile. Unless it `settles` them, all are left for a
        later reflection.
        """
        replaced = 0
        with self._writing(namespace) as tenant:
            done = {id for id, text in considered.items() if tenant.text_of(id) == text}
            for number, (text, sources, lasting) in enumerate(merged, start=1):
                if not sources or not considered.keys() >= set(sources):
                    raise ValueError(f"Merge {number} must cite considered ids, not {sources!r}")
                if done.issuperset(sources):
                    [(_, text)] = checked_rows([(None, text)])
                    replaced += tenant.merge(text, sources, lasting, reflected=settles)
                done.difference_update(sources)
            for id in done if settles else ():
                tenant.rows(f"UPDATE memories SET reflected = TRUE {ONE}", id)
        return replaced
