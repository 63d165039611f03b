import pytest

from recloser.breakers.base.names import as_keyed, keyed_name, matches


@pytest.mark.parametrize("typed", ["daily~acme co", "daily~acme%20co", "daily~acme *"])
def test_a_key_matches_as_it_is_typed_and_as_it_is_shown(typed):
    assert matches(keyed_name("daily", "acme co"), as_keyed(typed))


def test_a_models_alias_is_no_key():
    name = "g@openrouter:~maker/latest"
    assert as_keyed(name) == name
    assert as_keyed(f"{name}~a@b.c") == keyed_name(name, "a@b.c")
