"""The contract of reflecting: near-duplicate memories merged, and lasting ones promoted."""

from typing import Literal

from pydantic import ConfigDict

from recloser.breakers.memories import Item, id_mismatch, is_grounded
from recloser.breakers.terms import terms
from recloser.breakers.values import Frozen

REFLECT_INSTRUCTIONS = (
    "Merge the memories that say the same thing, and keep the others as they are. For each "
    "result give its `text`, the `ids` that it came from, and whether it is `lasting`: likely to "
    "be true and useful a month from now. Use every id exactly once."
)


class MemoryBatch(Frozen):
    memories: list[Item]


class Merged(Frozen):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    text: str
    ids: list[str]
    lasting: bool = False


class Reflection(Frozen):
    results: list[Merged]


def reflect_skip(batch: MemoryBatch) -> str | Literal[False]:
    return False if batch.memories else "nothing_new"


def reflect_noop(value: Reflection, batch: MemoryBatch) -> str | Literal[False]:
    if not value.results or not all(result.text.strip() for result in value.results):
        return "null_output"
    texts = {memory.id: memory.text for memory in batch.memories}
    if reason := id_mismatch([id for result in value.results for id in result.ids], texts):
        return reason
    if not all(result.ids for result in value.results):
        return "missing_ids"
    # A result takes the place of its sources, so one that has lost their words would erase them.
    sources = ((texts[id], result.text) for result in value.results for id in result.ids)
    kept = all(is_grounded(source, text) or not terms(source) for source, text in sources)
    return False if kept else "lossy_merge"


def reflect_fallback(batch: MemoryBatch) -> Reflection:
    """Exact duplicates merged, and nothing promoted."""
    ids: dict[str, list[str]] = {}
    for memory in batch.memories:
        ids.setdefault(memory.text, []).append(memory.id)
    return Reflection(results=[Merged(text=text, ids=same) for text, same in ids.items()])
