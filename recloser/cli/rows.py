"""Reads the rows of a text, CSV or JSON Lines file, as people save them."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import chardet

from recloser.breakers.judging.outputs.lenient_json import MAX_DEPTH
from recloser.cli.commas import cut_lines
from recloser.cli.errors import CommandError
from recloser.cli.output import complain
from recloser.cli.tables import Layout, Record, Table, find_table, fold

_TAB_SUFFIXES = {".tsv", ".tab"}
_TABLE_SUFFIXES = {".csv", *_TAB_SUFFIXES}
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_DAMAGED = re.compile(r"[\x00\ud800-\udfff]")
_NOT_TEXT = re.compile(r"(.* )?(id|uuid|key|category|label|intent|type|kind|status|date)s?")
_ID = re.compile(r"(?:[-.\w]*+#)*+[-._A-Za-z]*+\d[-.\w]*+", re.ASCII)


class Source(NamedTuple):
    """A file (`-` is stdin), and what the user has said about how to read it."""

    path: Path
    field: str | None = None
    encoding: str | None = None
    layout: Layout = Layout()

    def __str__(self) -> str:
        return "standard input" if str(self.path) == "-" else str(self.path)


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
    source: Source, *, columns: Sequence[str] = (), with_ids: bool = False
) -> list[Row | BadRow]:
    """The rows of a file, each with the physical line that it starts on.

    A row's value is the source's field; without one, its only column, else its `text`, else the
    whole row. A caller that wants whole rows names the `columns` that it expects. A row's id is
    in `Row.extra`; `with_ids` says that the caller stores texts under them, so that they are
    checked too. What is wrong with the whole file raises CommandError.
    """
    lines = _without_fence(_read_lines(source))
    suffix, field = source.path.suffix.lower(), source.field
    wanted = [field] if field is not None else columns or ["text"]
    is_table = suffix in _TABLE_SUFFIXES or source.layout != Layout()
    may_be_text = not is_table and field is None
    extra = ["id"] if with_ids else []
    rows: list[Row | BadRow]
    table = None

    if suffix in _JSON_SUFFIXES or (not is_table and _looks_like_json(lines)):
        rows = _json_rows(lines, str(source))
    elif table := find_table(lines, wanted, source.layout, may_be_text=may_be_text):
        rows = _table_rows(table, source, [*wanted, *extra])
    else:
        rows = [Row(n, line.strip(), {}) for n, line in enumerate(lines, start=1) if line.strip()]

    good = [row.value for row in rows if isinstance(row, Row)]
    fields = list(dict.fromkeys(key for value in good if isinstance(value, dict) for key in value))
    present = {fold(key) for key in fields}
    there = ", ".join(repr(key[:40]) for key in fields[:30]) or "no named fields"
    if field is not None and good and fold(field) not in present:
        raise CommandError(f"{source} has no field {field!r}; it has {there}")
    if field is None and not columns:
        if "text" in present:
            field = "text"
        elif table and len(fields) == 1:
            [field] = fields
            if with_ids and (
                _NOT_TEXT.fullmatch(fold(field)) or all(_ID.fullmatch(row[field]) for row in good)
            ):
                raise CommandError(
                    f"{source} seems to have no text; to load its column, pass --field {field!r}"
                )
        elif with_ids and fields:
            raise CommandError(f"{source} has no field 'text'; pick one of {there} with --field")
    return [_select(row, field) if isinstance(row, Row) else row for row in rows]


def _read_lines(source: Source) -> list[str]:
    try:
        data = sys.stdin.buffer.read() if str(source.path) == "-" else source.path.read_bytes()
    except OSError as error:
        raise CommandError(f"cannot read {source}: {error.strerror}") from error
    era, size = chardet.EncodingEra.MODERN_WEB, len(data) + 1
    encoding = source.encoding or chardet.detect(data, encoding_era=era, max_bytes=size)["encoding"]
    if encoding is None:
        raise CommandError(
            f"{source} is not a text file; save it as CSV, JSON Lines or text, or pass --encoding"
        )
    try:
        text = data.decode(encoding, "surrogateescape")
    except (LookupError, UnicodeError) as error:
        raise CommandError(f"cannot read {source}: {error}; check --encoding") from None
    if not source.encoding and encoding.lower() not in ("ascii", "utf-8", "utf-8-sig"):
        word = re.search(r"\w{0,20}[^\x00-\x7f]\w{0,20}", text)
        example = f", which gives {word[0]!r}" if word else ""
        complain(f"reading {source} as {encoding}{example}; --encoding names another")
    # Not splitlines(), which also breaks at U+2028. Files that were joined keep their byte order
    # marks, and DOS ends a file with Ctrl-Z.
    return [line.lstrip("\ufeff") for line in re.split(r"\r\n|\r|\n", text.removesuffix("\x1a"))]


def _without_fence(lines: list[str]) -> list[str]:
    """Blank out the Markdown fence around a file that was pasted from a chat."""
    last = max((index for index, line in enumerate(lines) if line.strip()), default=0)
    if last and re.fullmatch(r"```\w*", lines[0]) and lines[last] == "```":
        return ["", *lines[1:last]]
    return lines


def _select(row: Row, field: str | None) -> Row | BadRow:
    value, extras = row.value, {}
    if _is_too_deep(value):
        return BadRow(row.line, f"its JSON is nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        extras = {} if _is_empty(id := _get(value, "id")) else {"id": id}
        if field is not None:
            value = _get(value, field)
            if _is_empty(value):
                return BadRow(row.line, f"the field {field!r} is empty or missing")
    if _is_empty(value):
        return BadRow(row.line, "the value is empty")
    whole = row.value if isinstance(row.value, str) else json.dumps(row.value, ensure_ascii=False)
    if _DAMAGED.search(whole) or (isinstance(value, str) and _DAMAGED.search(value)):
        return BadRow(row.line, "it holds bytes that are not text; check --encoding")
    return Row(row.line, value, extras)


def _is_too_deep(value: Any) -> bool:
    """A worker could not read it back."""
    level, depth = [value], 0
    while level := [each for each in level if isinstance(each, dict | list)]:
        level = [part for each in level for part in (each.values() if type(each) is dict else each)]
        depth += 1
    return depth > MAX_DEPTH


def _get(row: Mapping[str, Any], field: str) -> Any:
    if field in row:
        return row[field]
    return next((value for key, value in row.items() if fold(key) == fold(field)), None)


def _is_empty(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else value in (None, {}, [])


def _table_rows(table: Table, source: Source, wanted: Sequence[str]) -> list[Row | BadRow]:
    header, layout = table.header, source.layout
    width = header.width if header else mode(len(r.cells) for r in table.records) or 1
    # Files that were joined repeat their header.
    records = [r for r in table.records if not header or width == 1 or r.filled != header.filled]
    # A column without a name goes by its number, unless it is empty too.
    used = {index for record in records for index, cell in enumerate(record.cells) if cell}
    named = header.cells[:width] if header else [""] * width
    columns = {i: name or str(i + 1) for i, name in enumerate(named) if name or i in used}
    names = Counter(map(fold, columns.values()))
    read = [i for i, name in columns.items() if fold(name) in map(fold, wanted)]
    if twins := [columns[i] for i in read or columns if names[fold(columns[i])] > 1]:
        raise CommandError(f"{source} has more than one column named {twins[0]!r}; rename one")

    if layout.header is None:
        if header is None:
            complain(f"reading {source} with no header; --header names its line")
        elif header.line > 1 or not (read or source.field):
            complain(f"the header of {source} is {header}; --header names another")
    is_tabbed = table.delimiter == "\t" or source.path.suffix.lower() in _TAB_SUFFIXES
    for record in records if layout.quotes is None else ():
        if _may_be_several_rows(record, table.delimiter, width, is_tabbed):
            raise CommandError(
                f"a quote on line {record.line} of {source} closes on line {record.last_line}. "
                "Pass --quotes if that is one row, or --no-quotes if each line is one"
            )

    # Empty cells past the last column are padding only if the header, or every row, has them.
    counts = {width, len(header.cells) if header else width}
    lengths = {len(record.cells) for record in records}
    if len(records) > len(lengths) == 1 and not any(record.is_prose for record in records):
        counts.add(max(width, *lengths))
    may_be_cut = read if header and not header.is_prose and not layout.delimiter else []
    cut = {line for index in may_be_cut for line in cut_lines(records, index, named)}

    def row_of(record: Record) -> Row | BadRow:
        cells = record.cells
        if not cells:
            problem = "a quote is not closed, or text follows it; --no-quotes reads quotes as text"
        elif record.width > width or len(cells) not in counts:
            problem = (
                f"the table has {width} columns, this row {len(cells)}; "
                f"put quotes around a cell that holds {table.delimiter!r}, or check --delimiter"
            )
        elif record.line in cut:
            problem = "a comma seems to cut a sentence; quote the cell, or pass --delimiter ,"
        else:
            return Row(record.line, {name: cells[index] for index, name in columns.items()}, {})
        return BadRow(record.line, problem)

    return [row_of(record) for record in records]


def _may_be_several_rows(record: Record, delimiter: str, width: int, is_tabbed: bool) -> bool:
    """Whether two stray quotes may have joined lines. Many writers of TSV never quote."""
    if record.line == record.last_line:
        return False
    if is_tabbed and (width == 1 or delimiter == "\t"):
        return width == 1 or any("\n" in cell and "\t" in cell for cell in record.cells)
    lines = [line for line in record.text.split("\n") if line.strip()]
    between_cells = re.compile(re.escape(delimiter) + r"(?! )")
    is_bare = not any(line.endswith(delimiter) for line in lines[:-1])
    return width > 1 and is_bare and all(len(between_cells.split(line)) == width for line in lines)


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
