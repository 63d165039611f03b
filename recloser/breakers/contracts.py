"""Reads a model's text as the guard's output type."""

import json
from typing import Any

from pydantic import TypeAdapter

from recloser.breakers.faults import Fault
from recloser.breakers.text import brief


def read_output(
    text: str, output: TypeAdapter[Any], *, is_text: bool, cut_off: bool = False
) -> Any | Fault:
    """The validated value, or why there is none."""
    if cut_off:
        return Fault.of("cut_off")
    if not text.strip():
        return Fault.of("null_output")
    try:
        return output.validate_python(text) if is_text else output.validate_json(text)
    except Exception as error:
        return Fault.of("schema_invalid", brief(error))


def read_arguments(text: str) -> dict[str, Any] | None:
    """A tool call's arguments, or None if they are broken."""
    try:
        arguments = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None
