"""The `recloser` command."""

import gc

from recloser.cli.commands import app


def main() -> None:
    # At the default threshold, a third of the SDKs' import time goes to collecting.
    gc.set_threshold(50_000)
    app(prog_name="recloser")
