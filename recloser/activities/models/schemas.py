"""JSON schemas, shaped for providers' structured output."""

import copy
from collections.abc import Iterator
from typing import Any

from recloser.activities.models.completion import Json

_STRICT_KEYWORDS = frozenset({
    "$defs", "$ref", "additionalProperties", "anyOf", "const", "description", "enum",
    "exclusiveMaximum", "exclusiveMinimum", "items", "maxItems", "maximum", "minItems", "minimum",
    "multipleOf", "properties", "required", "title", "type",
})  # fmt: skip
_TYPING_KEYWORDS = ("type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const")


def is_text(schema: Json) -> bool:
    """Whether free text is the value itself, as for `str`, `str | None` and `Any`."""
    options = [option for option in schema.get("anyOf", [schema]) if option.get("type") != "null"]
    return len(options) == 1 and (
        not options[0].keys() & {*_TYPING_KEYWORDS}
        or (
            options[0].get("type") == "string"
            and not options[0].keys() & {"enum", "const", "format"}
        )
    )


def with_object_root(schema: Json) -> Json:
    """Providers take only an object at the root, so other types become {"value": ...}."""
    root = dict(schema)
    definitions = root.pop("$defs", {})
    target = definitions.get(root.get("$ref", "").rpartition("/")[2], root)
    if target.get("type") != "object":
        target = {"type": "object", "properties": {"value": root}, "required": ["value"]}
    return {**target, "$defs": definitions} if definitions else target


def is_closed(schema: Json) -> bool:
    """Whether it names every key and type, so that forbidding all others loses nothing."""
    return all(
        any(keyword in node for keyword in _TYPING_KEYWORDS)
        and not node.get("additionalProperties")
        and (node.get("type") != "object" or "properties" in node)
        and (node.get("type") != "array" or "items" in node)
        for node in _nodes(schema)
    )


def strict(schema: Json) -> Json | None:
    """The schema for OpenAI's strict mode, or None if it does not qualify."""
    if not is_closed(schema):
        return None
    result = copy.deepcopy(schema)
    for node in _nodes(result):
        if node.keys() - _STRICT_KEYWORDS or ("$ref" in node and len(node) > 1):
            return None
        if "properties" in node:
            if node["properties"].keys() - set(node.get("required", ())):
                return None
            node["additionalProperties"] = False
    return result


def _nodes(schema: Any) -> Iterator[Json]:
    if not isinstance(schema, dict):
        return
    yield schema
    children = [schema.get("items")]
    for keyword in ("properties", "$defs"):
        children += schema.get(keyword, {}).values()
    for keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
        children += schema.get(keyword, ())
    for child in children:
        yield from _nodes(child)
