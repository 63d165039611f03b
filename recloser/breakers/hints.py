"""Users' functions and types: what they take, whether a value fits, and why it does not."""

import contextlib
import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, get_type_hints

from pydantic import PydanticSchemaGenerationError, TypeAdapter, ValidationError

from recloser.breakers.text import brief


@lru_cache(maxsize=256)
def _cached_adapter(kind: Any) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(kind)
    except PydanticSchemaGenerationError:  # a class for the user's own data converter
        return TypeAdapter(kind, config={"arbitrary_types_allowed": True})


def adapter(kind: Any) -> TypeAdapter[Any]:
    try:
        return _cached_adapter(kind)
    except TypeError:  # an unhashable annotation
        return _cached_adapter.__wrapped__(kind)


def restored(args: Sequence[Any], kinds: Sequence[Any]) -> tuple[Any, ...]:
    """An annotation is only a hint, so an argument that does not fit stays as it is."""
    typed = list(args)
    for at, (arg, kind) in enumerate(zip(args, kinds, strict=False)):
        with contextlib.suppress(Exception):
            typed[at] = adapter(kind).validate_python(arg, strict=False)
    return tuple(typed)


def accepts(function: Callable[..., Any], count: int) -> bool:
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # a built-in
        return True
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True


def described(error: BaseException) -> str:
    """An exception in one short line, with no secrets."""
    if isinstance(error, ValidationError):
        whole = "the value" if error.title.startswith("function-") else error.title
        problems = (
            f"{'.'.join(map(str, each['loc'])) or whole}: {each['msg']}"
            for each in error.errors()[:3]
        )
        return brief("; ".join(problems))
    return brief(f"{type(error).__name__}: {brief(error)}")


def admits_none(kind: Any) -> bool:
    try:
        return kind is not Any and adapter(kind).validate_python(None) is None
    except Exception:
        return False


def annotations(function: Callable[..., Any]) -> tuple[Any, ...]:
    try:
        hints = get_type_hints(function, include_extras=True)
        return tuple(hints.get(name, Any) for name in inspect.signature(function).parameters)
    except (NameError, TypeError, ValueError):
        return ()
