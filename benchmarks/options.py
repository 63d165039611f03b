"""Types for the benchmarks' command-line options."""

from argparse import ArgumentTypeError


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"takes a whole number above 0, not {text!r}")
    return int(text)
