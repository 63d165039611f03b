"""Reads a JSON value as its JSON schema means it: "30" is 30 where only a number belongs.

A validator would only reject such a value. Keywords that are not known here are ignored.
"""

import json
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import FiniteFloat, TypeAdapter
from pydantic_core import SchemaError, SchemaValidator, core_schema

from recloser.breakers.judging.outputs.lenient_json import read_value

_TYPES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "string": (str,),
    "array": (list,),
    "object": (dict,),
}
# The rules that a pydantic tool would be read by.
_CONVERSIONS: dict[str, TypeAdapter[Any]] = {
    "boolean": TypeAdapter(bool),
    "integer": TypeAdapter(int),
    "number": TypeAdapter(int | FiniteFloat),
}
# A keyword, the type that it limits, and how the number or length must compare with it.
_BOUNDS: dict[str, tuple[str, Callable[[Any, Any], bool]]] = {
    "minimum": ("number", operator.ge),
    "maximum": ("number", operator.le),
    "exclusiveMinimum": ("number", operator.gt),
    "exclusiveMaximum": ("number", operator.lt),
    "minLength": ("string", operator.ge),
    "maxLength": ("string", operator.le),
    "minItems": ("array", operator.ge),
    "maxItems": ("array", operator.le),
}


class Misfit(ValueError):
    """Says why a value is not of its type, in words that can be passed to the model."""


class _Root(NamedTuple):
    schema: Any
    # What each union made of each value. A recursive one would double the work at every level.
    unions: dict[tuple[int, str, str], Any]


def conform(value: Any, schema: Any) -> Any:
    """The value with the schema's types. Raises Misfit unless it has exactly one such reading."""
    return _conform(value, schema, _Root(schema, {}), "")


def _conform(value: Any, schema: Any, root: _Root, path: str) -> Any:
    if schema is False:
        raise _misfit(path, "Not permitted")
    if not isinstance(schema, dict) or (value is None and schema.get("nullable")):
        return value
    for part in (_referred(schema, root.schema), *schema.get("allOf", ())):
        value = _conform(value, part, root, path)
    if isinstance(kinds := schema.get("type"), list):
        value = _one_reading(value, [{"type": kind} for kind in kinds], root, path)
    elif kinds in _TYPES and type(value) not in _TYPES[kinds]:
        value = _converted(value, kinds, path)
    if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
        value = _chosen(value, choices, path)
    if isinstance(value, dict):
        value = _conform_object(value, schema, root, path)
    elif isinstance(value, list):
        value = [_conform(v, _member(schema, i), root, f"{path}.{i}") for i, v in enumerate(value)]
    if branches := _branches(schema):
        value = _in_union(value, branches, root, path)
    _check_bounds(value, schema, path)
    return value


def has_boolean_for_number(value: Any, schema: Any) -> bool:
    """Whether true or false stands where pydantic would quietly make it 1 or 0."""

    def visit(part: Any, schemas: list[Any]) -> bool:
        # Each once: the branches of a recursive union lead to the same ones.
        options = {id(o): o for each in schemas for o in _options(each, schema)}.values()
        if isinstance(part, bool):
            kinds = {str(option.get(key)) for option in options for key in ("type", "format")}
            return "boolean" not in kinds and bool(kinds & {"integer", "number", "duration"})
        if not isinstance(part, dict | list):
            return False
        members = part.items() if isinstance(part, dict) else enumerate(part)
        return any(visit(member, [_member(o, key) for o in options]) for key, member in members)

    return visit(value, [schema])


def _conform_object(value: dict[str, Any], schema: Any, root: _Root, path: str) -> dict[str, Any]:
    required = schema["required"] if isinstance(schema.get("required"), list) else []
    if missing := [name for name in required if name not in value]:
        raise _misfit(f"{path}.{missing[0]}", "Field required")
    result = dict(value)
    # Scalars first: a tag rules out the wrong branch of a recursive union before it is entered.
    for name in sorted(value, key=lambda name: isinstance(value[name], dict | list)):
        try:
            result[name] = _conform(value[name], _member(schema, name), root, f"{path}.{name}")
        except Misfit:
            if value[name] is not None or name in required:
                raise
            del result[name]  # models write null for an argument that they leave out
    return result


def _converted(value: Any, kind: str, path: str) -> Any:
    with suppress(ValueError):
        if kind in _CONVERSIONS and not isinstance(value, bool):
            return _CONVERSIONS[kind].validate_python(value)
        if kind == "string" and type(value) is int:  # a float has lost how it was written
            return str(value)
        if isinstance(value, str):  # JSON that was encoded twice
            inner, end = read_value(value)
            if type(inner) in _TYPES[kind] and not value[end:].strip():
                return inner
    raise _misfit(path, f"Input should be of type {kind}")


def _in_union(value: Any, branches: list[Any], root: _Root, path: str) -> Any:
    if (key := (id(branches), path, json.dumps(value))) not in root.unions:
        try:
            root.unions[key] = _one_reading(value, branches, root, path)
        except Misfit as misfit:
            root.unions[key] = misfit
    if isinstance(reading := root.unions[key], Misfit):
        raise reading
    return reading


def _one_reading(value: Any, branches: list[Any], root: _Root, path: str) -> Any:
    readings, misfits = {}, []
    for branch in branches:
        try:
            reading = _conform(value, branch, root, path)
            readings[json.dumps(reading)] = reading  # to Python, True equals 1
        except Misfit as misfit:
            misfits.append(str(misfit))
    if json.dumps(value) in readings:
        return value
    if len(readings) == 1:
        return readings.popitem()[1]
    if readings:
        raise _misfit(path, f"Input could mean {' or '.join(readings)[:100]}")
    raise Misfit(", or ".join(dict.fromkeys(misfits))[:300])


def _chosen(value: Any, choices: list[Any], path: str) -> Any:
    alike = [c for c in choices if c == value and isinstance(c, bool) == isinstance(value, bool)]
    alike = alike[:1] or [c for c in choices if _spelling(c) == _spelling(value)]
    if len(alike) != 1:
        raise _misfit(path, f"Input should be one of {json.dumps(choices)[:200]}")
    return alike[0]


def _spelling(value: Any) -> str:
    return value.strip().casefold() if isinstance(value, str) else json.dumps(value)


def _check_bounds(value: Any, schema: dict[str, Any], path: str) -> None:
    for keyword, (kind, holds) in _BOUNDS.items():
        is_limited = type(value) in _TYPES[kind] and type(schema.get(keyword)) in _TYPES["number"]
        if is_limited and not holds(value if kind == "number" else len(value), schema[keyword]):
            raise _misfit(path, f"Input should keep to {keyword} {schema[keyword]}")
    if isinstance(value, str) and (pattern := schema.get("pattern")):
        # Pydantic's engine takes linear time, and refuses the patterns that would not.
        with suppress(SchemaError):
            matcher = SchemaValidator(core_schema.str_schema(pattern=pattern))
            if not matcher.isinstance_python(value):
                raise _misfit(path, f"Input should match {pattern}")


def _options(schema: Any, root: Any) -> Iterator[dict[str, Any]]:
    """The schema, and those that it refers to or joins."""
    if isinstance(schema, dict):
        yield schema
        for part in (_referred(schema, root), *schema.get("allOf", ()), *_branches(schema)):
            yield from _options(part, root)


def _branches(schema: dict[str, Any]) -> list[Any]:
    return schema.get("anyOf") or schema.get("oneOf") or []


def _member(schema: dict[str, Any], key: str | int) -> Any:
    """The schema of one property or item."""
    if isinstance(key, int):
        first = schema.get("prefixItems", ())
        return first[key] if key < len(first) else schema.get("items")
    others = None if "patternProperties" in schema else schema.get("additionalProperties")
    return (schema.get("properties") or {}).get(key, others)


def _referred(schema: dict[str, Any], root: Any) -> Any:
    """What a `$ref` within the same document points to, or None."""
    start, *steps = str(schema.get("$ref")).split("/")
    target = root if start == "#" else None
    for step in steps:
        target = target.get(step) if isinstance(target, dict) else None
    return target


def _misfit(path: str, problem: str) -> Misfit:
    return Misfit(f"{path.removeprefix('.') or 'arguments'}: {problem}")
