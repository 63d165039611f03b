from pathlib import Path

from tests.compatibility.surface import surface

PROMISED = set(Path(__file__).with_name("surface.txt").read_text().splitlines())


def test_nothing_public_has_been_removed_or_changed():
    assert PROMISED - set(surface()) == set()


def test_nothing_has_become_public_by_accident():
    assert set(surface()) - PROMISED == set(), "see surface.py for how to accept an addition"
