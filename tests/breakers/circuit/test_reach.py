import pytest

from recloser import Guard, Model
from recloser.breakers.circuit.reach import for_later_calls, without_covered_keys
from recloser.breakers.circuit.status import Identity, Status


def breaker(name, **fields):
    return Status.of(Identity.named(name)).but(**fields)


BREAKERS = [
    breaker("g@a", counted_keys=1),
    breaker("g@p:~b~failing"),  # its route's workflow has retired
    breaker("g@keyless"),
    breaker("h@a", counted_keys=1),
]
REACHED = {
    "g@a~*": ["g@a"],
    "g@a*": ["g@a"],
    "g@p*": ["g@p:~b"],
    "g@*~*": ["g@a", "g@p:~b"],
    "*~*": ["g@a", "g@p:~b", "h@a"],
    "new@a~*": ["new@a"],
    "g@*~acme": ["g@a~acme", "g@p:~b~acme"],
    "g@?~a b": ["g@a~a%20b"],
    "g@?~a%20b": ["g@a~a%20b"],
    **{each: [] for each in ["g@a~eu-*", "g@a~*-eu", "g@a~[!e]*", "g@a~k~*", "new@*"]},
    **{each: [] for each in ["g@gate~*", "provider:p~*", "g~*"]},
}


@pytest.mark.parametrize("pattern", REACHED)
def test_a_glob_holds_for_later_keys_if_it_covers_all_of_a_route_or_spells_one_out(pattern):
    assert sorted(for_later_calls(pattern, BREAKERS)) == REACHED[pattern]


@pytest.mark.parametrize("pattern", ["g@*", "g@*~*"])
def test_a_glob_reaches_the_routes_that_calls_would_turn_to(pattern):
    guard = Guard("g", routes=[Model(f"p:{each}") for each in "abc"], park=60, fallback=str)
    first = breaker("g@p:a", counted_keys=1, instead=guard._spec.instead_of("p:a"))
    assert sorted(for_later_calls(pattern, [first])) == ["g@p:a", "g@p:b", "g@p:c"]


def test_a_key_is_locked_out_by_itself_only_if_its_route_is_not():
    reached = {"g@a", "g@a~acme", "g@a~", "g@b~acme", "g@p:~b", "g@p:~b~acme", "h@a~acme"}
    assert without_covered_keys(reached) == {"g@a", "g@b~acme", "g@p:~b", "h@a~acme"}
