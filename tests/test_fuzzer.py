"""The fuzzer finds each kind of fault that it looks for, and no other."""

from random import Random

import pytest

from benchmarks.fuzz import checks
from benchmarks.fuzz.mutations import mutated
from benchmarks.fuzz.targets import Target

SEEDS = ['{"name": "Ann", "tags": [1, 2]}']


def faults(read, cases=0, pumps=0):
    return list(checks.fuzz(Target(read, SEEDS, 1_000_000), Random(0), cases, pumps, 1).faults)


def test_a_seed_gives_the_same_inputs():
    first, again, other = ([mutated(r, SEEDS) for _ in range(20)] for r in map(Random, (1, 1, 2)))
    assert first == again != other


def test_a_crash_is_found():
    assert faults(str.upper, cases=100) == []
    assert "UnicodeEncodeError" in faults(str.encode, cases=300)[0]


def test_a_hang_is_found(monkeypatch):
    def hang(text):
        while text not in SEEDS:
            pass

    monkeypatch.setattr(checks, "_HANG", 0.01)
    monkeypatch.setattr(checks, "_HANG_A_CHARACTER", 0)
    assert faults(hang, cases=3)[0].startswith("Hang")


@pytest.mark.parametrize(
    ("cost", "is_fault"),
    [(lambda n: n, False), (lambda n: min(n, 20_000) ** 2, False), (lambda n: n**2, True)],
    ids=["linear", "capped", "quadratic"],
)
def test_only_time_that_outgrows_the_input_is_a_fault(monkeypatch, cost, is_fault):
    monkeypatch.setattr(checks, "_cpu", lambda _, text: cost(len(text)) / 1e6)
    assert bool(faults(len, pumps=3)) == is_fault
