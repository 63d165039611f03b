"""Reads the rows of a text, CSV or JSON Lines file, as people save them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recloser.cli.decoding import is_damaged, read_lines
from recloser.cli.errors import CommandError
from recloser.cli.tables import Table, find_table, fold

_TABLE_SUFFIXES = {".csv", ".tsv", ".tab"}
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_BETWEEN_ITEMS = re.compile(r"[\s,]*")


@dataclass(frozen=True)
class Row:
    line: int
    value: Any
    extra: dict[str, Any]


@dataclass(frozen=True)
class BadRow:
    line: int
    problem: str


def read_rows(
    path: Path,
    field: str | None = None,
    *,
    default_fields: Sequence[str] = ("text",),
    extra: Sequence[str] = (),
) -> Iterator[Row | BadRow]:
    """The rows of a file (`-` is stdin), each with the physical line that it starts on.

    A row's value is its `field`; without one, its only column, else the first of `default_fields`
    that the file has, else the whole row. `Row.extra` holds those of `extra` that it has filled.
    What is wrong with the whole file raises CommandError here, before any row is returned.
    """
    name = "standard input" if str(path) == "-" else str(path)
    lines = _without_fence(read_lines(path, name))
    wanted = default_fields if field is None else [field]
    suffix = path.suffix.lower()
    rows: Iterable[Row | BadRow]

    if suffix in _JSON_SUFFIXES or (suffix not in _TABLE_SUFFIXES and _looks_like_json(lines)):
        rows = _json_rows(lines, name)
        objects = [r.value for r in rows if isinstance(r, Row) and isinstance(r.value, dict)]
        fields = list(dict.fromkeys(key for value in objects for key in value))
        has_rows = any(isinstance(row, Row) for row in rows)
    elif table := _table(lines, suffix, wanted, required=field is not None):
        fields, has_rows = [column for column in table.columns if column], True
        if field is None and len(fields) == 1 and default_fields:
            wanted = fields
        rows = _table_rows(table)
        _reject_twins(fields, wanted, name)
    else:
        numbered = enumerate((line.strip() for line in lines), start=1)
        rows, fields, has_rows = [Row(n, line, {}) for n, line in numbered if line], [], False

    present = {fold(key) for key in fields}
    chosen = next((key for key in wanted if fold(key) in present), None)
    if field is not None and chosen is None and has_rows:
        there = ", ".join(repr(key[:40]) for key in fields[:30]) or "no named fields"
        raise CommandError(f"{name} has no field {field!r}; it has {there}")
    return (_select(row, chosen, extra) if isinstance(row, Row) else row for row in rows)


def _without_fence(lines: list[str]) -> list[str]:
    """Blank out the Markdown fence around a file that was pasted from a chat."""
    last = max((index for index, line in enumerate(lines) if line.strip()), default=0)
    if last and re.fullmatch(r"```\w*", lines[0]) and lines[last] == "```":
        return ["", *lines[1:last]]
    return lines


def _select(row: Row, field: str | None, extra: Sequence[str]) -> Row | BadRow:
    value, extras = row.value, {}
    if isinstance(value, dict):
        extras = {key: got for key in extra if not _is_empty(got := _get(value, key))}
        if field is not None:
            value = _get(value, field)
            if _is_empty(value):
                return BadRow(row.line, f"the field {field!r} is empty or missing")
    if _is_empty(value):
        return BadRow(row.line, "the value is empty")
    whole = row.value if isinstance(row.value, str) else json.dumps(row.value, ensure_ascii=False)
    if is_damaged(whole) or (isinstance(value, str) and is_damaged(value)):
        return BadRow(row.line, "it holds bytes that are not text; save the file as UTF-8")
    return Row(row.line, value, extras)


def _get(row: Mapping[str, Any], field: str) -> Any:
    if field in row:
        return row[field]
    return next((value for key, value in row.items() if fold(key) == fold(field)), None)


def _is_empty(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else value in (None, {}, [])


def _table(
    lines: Sequence[str], suffix: str, wanted: Sequence[str], *, required: bool
) -> Table | None:
    """The file as a table, if its name, the field that was asked for or its header says so."""
    table = find_table(lines, wanted, required=required)
    if table is None or required or suffix in _TABLE_SUFFIXES:
        return table
    # Text is not taken for a table merely because one of its lines has "text" between commas.
    first = next(line for line in lines if line.strip())
    is_header = fold(first) in {fold(d.join(table.columns)) for d in ",;\t|"} and ", " not in first
    has_field = {fold(column) for column in table.columns} & {fold(name) for name in wanted}
    return table if len(table.columns) > 1 and is_header and has_field else None


def _reject_twins(columns: Sequence[str], wanted: Sequence[str], name: str) -> None:
    """Two columns of one name are an error only where one of them would be read."""
    read = [column for column in columns if fold(column) in map(fold, wanted)] or columns
    if twin := next((column for column in read if columns.count(column) > 1), None):
        raise CommandError(f"{name} has more than one column named {twin!r}; rename one")


def _table_rows(table: Table) -> Iterator[Row | BadRow]:
    width = len(table.columns)
    for record in table.records:
        if not record.cells:
            yield BadRow(record.line, "a quote is not closed, or text follows its closing quote")
        elif not record.width <= width <= len(record.cells):
            count = record.width if record.width > width else len(record.cells)
            runs_on = f" (to line {record.last_line})" if record.last_line > record.line else ""
            yield BadRow(record.line, f"the header has {width} cells, this row{runs_on} {count}")
        elif width == 1 or record.cells[:width] != table.columns:  # joined files repeat the header
            cells = zip(table.columns, record.cells, strict=False)
            yield Row(record.line, {column: cell for column, cell in cells if column}, {})


def _looks_like_json(lines: Sequence[str]) -> bool:
    filled = [line.strip() for line in lines if line.strip()]
    if filled and re.match(r'\[\s*($|\{|")', filled[0]) and filled[-1].endswith("]"):
        return True
    return 2 * sum(bool(re.match(r'\{\s*"', line)) for line in filled) >= len(filled) > 0


def _json_rows(lines: Sequence[str], name: str) -> list[Row | BadRow]:
    text = "\n".join(lines)
    numbered = [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        if numbered and numbered[0][1].strip() == "[":  # one array, so it has no rows to save
            raise CommandError(f"{name} is not valid JSON: {error}") from None
        return [_json_row(number, line) for number, line in numbered]
    if isinstance(document, list):
        return list(_array_rows(text, len(document)))
    return [Row(numbered[0][0], document, {})]


def _json_row(number: int, line: str) -> Row | BadRow:
    try:
        return Row(number, json.loads(line.strip().removesuffix(","), strict=False), {})
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        return BadRow(number, f"not valid JSON: {cause} at column {error.colno}")
    except (ValueError, RecursionError):
        return BadRow(number, "its JSON is nested too deeply, or has too long a number")


def _array_rows(text: str, count: int) -> Iterator[Row]:
    decoder = json.JSONDecoder()
    line, counted, end = 1, 0, text.index("[") + 1
    for _ in range(count):
        gap = _BETWEEN_ITEMS.match(text, end)
        start = gap.end() if gap else end
        line, counted = line + text.count("\n", counted, start), start
        value, end = decoder.raw_decode(text, start)
        yield Row(line, value, {})
