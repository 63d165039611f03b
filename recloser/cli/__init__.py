"""The `recloser` command."""

import gc

from recloser.cli.commands import app


def main() -> None:
    # At the default threshold, a third of the SDKs' import time goes to collecting.
    gc.set_threshold(50_000)
    try:
        app(prog_name="recloser")
    finally:
        gc.freeze()  # or the interpreter spends half a second collecting what its exit frees
