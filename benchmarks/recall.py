"""How well and how fast the recall store searches.

python benchmarks/recall.py [DATA] [--memories 100000]

DATA holds xquad/ (Artetxe, Ruder and Yogatama 2019; CC BY-SA 4.0) and banking77/ (Casanueva et
al. 2020, PolyAI; CC BY 4.0).
"""

import argparse
import csv
import json
import re
import statistics
import tempfile
import time
from pathlib import Path
from random import Random

from recloser.activities.store import Store


def xquad(data: Path) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """The passages by id, and each question with the id of its passage."""
    articles = json.loads((data / "xquad/xquad.en.json").read_text(encoding="utf-8"))["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    passages = {f"p{at}": each["context"] for at, each in enumerate(paragraphs)}
    questions = [
        (asked["question"], f"p{at}") for at, each in enumerate(paragraphs) for asked in each["qas"]
    ]
    return passages, questions


def banking77(data: Path, part: str) -> list[str]:
    with (data / f"banking77/{part}.csv").open(encoding="utf-8", newline="") as file:
        return [row["text"] for row in csv.DictReader(file)]


def recall_at_5(store: Store, questions: list[tuple[str, str]], namespace: str = "") -> float:
    return statistics.fmean(
        id in [hit.id for hit in store.search(question, namespace)] for question, id in questions
    )


def latency(store: Store, queries: list[str]) -> str:
    times, found = [], 0
    for query in queries:
        began = time.perf_counter()
        found += bool(store.search(query))
        times.append((time.perf_counter() - began) * 1000)
    median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    return f"median {median:.1f} ms, p95 {p95:.1f} ms; {found} of {len(queries)} found something"


def measure(store: Store, data: Path, memories: int) -> None:
    passages, questions = xquad(data)
    messages, queries = banking77(data, "train"), banking77(data, "test")
    store.remember(passages.items(), "xquad")
    print(f"recall@5 on xquad: {recall_at_5(store, questions, 'xquad'):.3f}")

    # Two support messages and a sentence of prose each, so that the queries' words are common.
    random = Random(0)
    prose = [each for text in passages.values() for each in re.split(r"(?<=\.) ", text)]
    rows = [
        (f"m{number}", " ".join([*random.sample(messages, 2), random.choice(prose)]))
        for number in range(memories)
    ]
    began = time.perf_counter()
    store.remember(rows)
    print(f"Loaded {store.count():,} memories in {time.perf_counter() - began:.1f} s")
    print(f"recall@5 on xquad, beside that tenant: {recall_at_5(store, questions, 'xquad'):.3f}")
    print(f"banking77 test messages as queries: {latency(store, queries)}")
    print(f"xquad questions as queries: {latency(store, [each for each, _ in questions[::4]])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    parser.add_argument("--memories", type=int, default=100_000)
    options = parser.parse_args()
    for folder in ("xquad", "banking77"):
        if not (options.data / folder).is_dir():
            parser.error(f"{options.data} has no folder {folder}")
    with tempfile.TemporaryDirectory() as scratch:
        measure(Store(Path(scratch) / "recall.sqlite"), options.data, options.memories)


if __name__ == "__main__":
    main()
