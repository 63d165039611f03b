"""`recloser remember`: load a file's rows into the recall store, all of them or none."""

from pathlib import Path

from recloser.activities.store import StoreError
from recloser.cli.errors import CommandError
from recloser.cli.output import complain, print_json, say
from recloser.cli.rows import BadRow, Row, read_rows
from recloser.memory.storing import open_store, store_path, tenant_of


async def remember(
    file: Path, field: str | None, key: str | None, store: Path | None, as_json: bool
) -> int:
    rows = [_checked(row) for row in read_rows(file, field, extra=["id"])]
    if not rows:
        raise CommandError(f"{file} has no rows")
    if bad := [row for row in rows if isinstance(row, BadRow)]:
        for row in bad:
            complain(f"line {row.line}: {row.problem}")
        raise CommandError(f"{len(bad)} of {len(rows)} rows are bad, so nothing was loaded")

    good = [row for row in rows if isinstance(row, Row)]
    _warn_of_shared_ids(good)
    try:
        memories = ((row.extra.get("id"), row.value) for row in good)
        loaded = open_store(store).remember(memories, tenant_of(key))
    except StoreError as error:
        raise CommandError(f"nothing was loaded. {error}") from None
    if as_json:
        print_json(loaded)
    else:
        changes = f"{loaded.added} added, {loaded.updated} updated, {loaded.unchanged} unchanged"
        say(f"{changes}, in {store_path(store)}")
    return 0


def _checked(row: Row | BadRow) -> Row | BadRow:
    """The row with its text and its id as strings."""
    if isinstance(row, BadRow):
        return row
    if isinstance(row.value, dict):
        fields = ", ".join(row.value)[:200]
        return BadRow(row.line, f"it has no text; pick one of {fields} with --field")
    for name, value in {"text": row.value, **row.extra}.items():
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            return BadRow(row.line, f"its {name} is neither text nor a number")
    return Row(row.line, str(row.value), {name: str(value) for name, value in row.extra.items()})


def _warn_of_shared_ids(rows: list[Row]) -> None:
    last = {row.extra["id"]: row for row in rows if row.extra}
    for row in rows:
        if row.extra and (kept := last[row.extra["id"]]).value != row.value:
            complain(f"line {row.line} is left out: line {kept.line} has the same id")
