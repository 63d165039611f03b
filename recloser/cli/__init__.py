"""The `recloser` command."""

from recloser.cli.commands import app


def main() -> None:
    app(prog_name="recloser")
