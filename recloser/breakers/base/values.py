"""The base of every stored value, and the checks that all limits share."""

import math
from datetime import timedelta
from typing import Any, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, ModelWrapValidatorHandler, model_validator

Duration: TypeAlias = float | timedelta

# Temporal refuses a duration that overflows its clock, and retries the task that sent it.
LONGEST = 50 * 365 * 86400.0


class Frozen(BaseModel):
    """An immutable value. Unknown fields are ignored, so that releases can run side by side."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def to_wire(self) -> dict[str, Any]:
        """Plain JSON data, which any Temporal data converter can carry."""
        return self.model_dump(mode="json")


class Checked(Frozen):
    """A value that users build, and whose own `__init__` checks it. Pydantic calls that too."""

    @model_validator(mode="wrap")
    @classmethod
    def _without_unknown_fields(cls, data: Any, build: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(data, dict):
            data = {name: value for name, value in data.items() if name in cls.model_fields}
        return build(data)


class LimitError(ValueError):
    """A limit that is no number, or out of range. In a workflow, it fails the workflow."""


def amount(value: object, what: str, *, positive: bool = False) -> float:
    """A finite number that is not negative, or a LimitError that names `what`."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise LimitError(f"{what} must be a number, not {value!r}")
    if not math.isfinite(value) or value < 0 or (positive and value == 0):
        bound = "above 0" if positive else "0 or more"
        raise LimitError(f"{what} must be a finite number, {bound}, not {value!r}")
    return float(value)


def count(value: object, what: str, *, positive: bool = False) -> int:
    number = amount(value, what, positive=positive)
    if not number.is_integer():
        raise LimitError(f"{what} must be a whole number, not {value!r}")
    return int(number)


def seconds(value: object, what: str, *, positive: bool = False) -> float:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, str):
        raise LimitError(f"{what} must be a number of seconds or a timedelta, not {value!r}")
    return min(amount(value, what, positive=positive), LONGEST)
