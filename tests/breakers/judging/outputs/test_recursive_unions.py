"""Each level of these would double the work, were a union's branches tried afresh."""

import pytest

from recloser.breakers.judging.outputs.json_schema import Misfit, conform, has_boolean_for_number


def branch():
    return {"type": "object", "properties": {"of": {"$ref": "#"}, "size": {"type": "integer"}}}


TREE = {"anyOf": [branch(), branch()]}


def nested(size):
    value = {"size": size}
    for _ in range(40):
        value = {"of": value}
    return value


def test_a_deep_value_of_a_recursive_union_is_read():
    assert conform(nested("3"), TREE) == nested(3)
    with pytest.raises(Misfit):
        conform(nested("three"), TREE)


def test_a_boolean_is_found_deep_in_a_recursive_union():
    assert has_boolean_for_number(nested(True), TREE)
    assert not has_boolean_for_number(nested(3), TREE)
