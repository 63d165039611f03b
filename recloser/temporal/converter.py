"""The payload converter that the plugin gives a client which has none of its own."""

from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import PydanticJSONPlainPayloadConverter, PydanticPayloadConverter

_BUILT_IN = (None, NoneType, Any, str, int, float, bool, list, dict, tuple, Union, UnionType)
_SHARED = PydanticJSONPlainPayloadConverter()


class Converter(PydanticPayloadConverter):
    """Each workflow run has a converter, and would build the validators of built-in types anew.

    A program's own types stay with their run, since the sandbox defines them again for each.
    """

    def __init__(self) -> None:
        super().__init__()
        self.converters = {**self.converters, _SHARED.encoding.encode(): _Json()}


class _Json(PydanticJSONPlainPayloadConverter):
    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        if _is_built_in(type_hint):
            return _SHARED.from_payload(payload, type_hint)
        return super().from_payload(payload, type_hint)


def _is_built_in(hint: Any) -> bool:
    return (get_origin(hint) or hint) in _BUILT_IN and all(map(_is_built_in, get_args(hint)))
