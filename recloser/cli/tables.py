"""Finds the table in a CSV file: its delimiter, its header and its records."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_low

_DELIMITERS = ",;\t|"
_ONE_COLUMN = "\x1f"  # a delimiter that no line holds
_SAMPLE_RECORDS = 50
_TITLE_RECORDS = 10
_COLUMN_NAME = re.compile(r"(?=.*[^\W\d])[\w#()/%.-]+( [\w#()/%.-]+){0,3}(?<!\.)")
_SENTENCE = re.compile(r".*[.?!]|(\S+\s+){5}.*", re.DOTALL)


@dataclass(frozen=True)
class Record:
    line: int
    last_line: int
    cells: Sequence[str]  # none if its quotes are broken

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def width(self) -> int:
        """The number of cells, less the empty ones at the end."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell), default=0)


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    records: Iterable[Record]


def fold(name: str) -> str:
    """A field's name, without the differences that people do not mean."""
    return " ".join(name.replace("_", " ").split()).casefold()


def find_table(lines: Sequence[str], names: Collection[str], *, required: bool) -> Table | None:
    """The table, or None if there are no records. `names` are columns that it may have."""
    csv.field_size_limit(2**31 - 1)
    wanted = {fold(name) for name in names}
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t ]*', lines[0], re.IGNORECASE)
    start = 1 if declared else 0
    readings = []
    for delimiter in declared[1] if declared else _DELIMITERS + _ONE_COLUMN:
        sample = list(islice(_records(lines, start, delimiter), _SAMPLE_RECORDS))
        if header := _header(lines, sample, wanted, required):
            readings.append((_fit(header, sample, wanted, delimiter), delimiter, header))
    if not readings:
        return None
    _, delimiter, header = max(readings, key=lambda reading: reading[0])
    if header.width == 1 and not _names(header, wanted) and _SENTENCE.fullmatch(header.cells[0]):
        return Table(["text"], _records(lines, start, delimiter))  # a bare list: no header
    return Table(header.cells[: header.width], _records(lines, header.last_line, delimiter))


def _records(lines: Sequence[str], start: int, delimiter: str) -> Iterator[Record]:
    """Records that are not blank. After a broken quote, reading resumes on the next line."""
    while start < len(lines):
        record = _record(lines, start, delimiter)
        if record.filled or not record.cells:
            yield record
        start = record.last_line


def _record(lines: Sequence[str], start: int, delimiter: str) -> Record:
    space_after_quote = rf'" +(?={re.escape(delimiter)}|$)'
    as_saved = (lines[index] + "\n" for index in range(start, len(lines)))
    tidied = (re.sub(space_after_quote, '"', lines[i]) + "\n" for i in range(start, len(lines)))
    for rest in (as_saved, tidied):
        reader = csv.reader(rest, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            cells = [cell.strip() for cell in next(reader)]
        except csv.Error:
            continue
        return Record(start + 1, start + reader.line_num, cells or [""])
    return Record(start + 1, start + 1, [])


def _header(
    lines: Sequence[str], sample: Sequence[Record], wanted: set[str], required: bool
) -> Record | None:
    """The first record, unless a later one is clearly the header below a title."""
    sample = [record for record in sample if record.cells]
    if not sample:
        return None
    top = sample[:_TITLE_RECORDS]
    usual_width = median_low(record.width for record in sample[len(sample) // 2 :])

    def looks_like_header(record: Record) -> bool:
        is_prose = ", " in lines[record.line - 1]
        all_names = all(_COLUMN_NAME.fullmatch(cell) for cell in record.filled)
        fills_table = record.width >= usual_width and len(record.filled) > 1
        return all_names and fills_table and not is_prose

    named = [record for record in top if _names(record, wanted)]
    named.sort(key=lambda record: len(record.filled) < min(2, usual_width))  # titles last
    plain = next(filter(looks_like_header, top), None)
    if named and (required or not plain or not _same_block(plain, named[0], sample)):
        return named[0]
    if len(top[0].filled) > 1 and top[0].width >= usual_width and _same_block(top[0], plain, top):
        return top[0]
    if not plain and len(top) > 2 and _is_title_over_one_column(*top[:3]):
        return top[1]
    return plain or top[0]


def _is_title_over_one_column(title: Record, header: Record, first: Record) -> bool:
    """Several words, a blank row, then one word with the rows right below it."""
    stands_apart = header.line > title.last_line + 1 and first.line == header.line + 1
    return stands_apart and " " in title.cells[0] and header.cells[0].isidentifier()


def _same_block(first: Record, later: Record | None, sample: Sequence[Record]) -> bool:
    """Whether `later` follows `first` with no blank row between them, as its data would."""
    if later is None:
        return True
    between = [record for record in sample if first.line <= record.line < later.line]
    return sum(r.last_line - r.line + 1 for r in between) == later.line - first.line


def _names(record: Record, wanted: set[str]) -> bool:
    return any(fold(cell) in wanted for cell in record.cells)


def _fit(
    header: Record, sample: Sequence[Record], wanted: set[str], delimiter: str
) -> tuple[bool, float, int]:
    """How well a delimiter explains the file. One column wins where no other explains a third."""
    if delimiter == _ONE_COLUMN:
        return _names(header, wanted), 1 / 3, 1
    body = [record for record in sample if record.line >= header.line]
    fitting = sum(record.width <= header.width <= len(record.cells) for record in body)
    share = fitting / len(body) if len(header.cells) > 1 else 0
    return _names(header, wanted), share, header.width
