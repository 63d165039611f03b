"""Validators of built-in types are shared between runs, and a program's own are not."""

import gc
import weakref
from dataclasses import dataclass
from typing import Any

from temporalio.contrib import pydantic as sdk

from recloser.temporal.converter import Converter


def round_trip(value, hint):
    converter = Converter()
    return converter.from_payload(converter.to_payload(value), hint)


def test_a_later_run_builds_no_validator_for_a_built_in_type(monkeypatch):
    cases = [("text", str), ({"a": [1]}, Any), (["a", None], list[str | None]), (1, None)]
    for value, hint in cases:
        round_trip(value, hint)
    monkeypatch.setattr(sdk, "TypeAdapter", None.__class__)  # it takes no argument
    assert [round_trip(value, hint) for value, hint in cases] == [value for value, _ in cases]


def test_a_type_that_a_run_defines_does_not_outlive_it():
    @dataclass
    class Own:
        text: str

    assert round_trip([{"text": "a"}], list[Own]) == [Own("a")]
    kept = weakref.ref(Own)
    del Own
    gc.collect()
    assert kept() is None
