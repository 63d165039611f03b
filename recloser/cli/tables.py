"""Finds the table in a file: its delimiter, its header and its records.

A row is the header only on evidence, since a wrong guess loses it and all above it. Where two
readings remain, the file is refused with the flag that picks one.
"""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

from recloser.cli.errors import CommandError

ONE_COLUMN = "\x1f"  # a delimiter that no line holds
_DELIMITERS = ",;\t|"
_SAMPLE_RECORDS = 50
_TITLE_RECORDS = 10
_NAME = re.compile(r"(?=.*[^\W\d])\S+(\s+\S+){0,2}(?<![.?!。？！])")
_NUMBER = re.compile(r"[-+#$€£]?\d[\d.,:/ TZ%-]*")  # dates too
_USUAL_NAME = re.compile(
    r"((customer|user|ticket|order|support|input) ?)?(id|text|message|body|content|comment|input"
    r"|question|answer|query|prompt|subject|title|description|summary|note|feedback|review|memory"
    r"|fact|sentence|utterance|category|label|intent|type|kind|status|name|email|date"
    r"|timestamp|customer|user|author)s?"
)


class Layout(NamedTuple):
    """What the user has settled about a table. None leaves it to the file."""

    header: int | None = None  # a line number, or 0 for no header
    delimiter: str | None = None
    quotes: bool | None = None


@dataclass(frozen=True)
class Record:
    line: int
    last_line: int
    text: str
    cells: Sequence[str]  # none if its quotes are broken

    @cached_property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @cached_property
    def width(self) -> int:
        """The number of cells, less the empty ones at the end."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell), default=0)

    @cached_property
    def is_prose(self) -> bool:
        """Whether it was split where a space follows, as in a sentence."""
        return len(self.cells) > 1 and bool(re.search("[,;] ", re.sub('"[^"]*"', "", self.text)))

    def __str__(self) -> str:
        return f"line {self.line} ({self.text[:60]!r})"


@dataclass(frozen=True)
class Table:
    delimiter: str
    header: Record | None
    records: Sequence[Record]


def fold(name: str) -> str:
    """A field's name, without the differences that people do not mean."""
    return " ".join(name.replace("_", " ").split()).casefold()


def find_table(
    lines: Sequence[str], names: Collection[str], layout: Layout, *, may_be_text: bool
) -> Table | None:
    """The table, or None for lines of text. `names` are columns that the caller looks for."""
    csv.field_size_limit(2**31 - 1)
    wanted = {fold(name) for name in names}
    declared = re.fullmatch(r'"?sep=([^"])"?[,;\t ]*', lines[0], re.IGNORECASE)
    start = layout.header - 1 if layout.header else int(bool(declared))
    readings = []
    for delimiter in layout.delimiter or (declared[1] if declared else ONE_COLUMN + _DELIMITERS):
        if sample := list(islice(_records(lines, start, delimiter, layout), _SAMPLE_RECORDS)):
            likeliest = _likeliest_header(sample, wanted) if layout.header is None else None
            header = sample[0] if layout.header else likeliest
            readings.append((_fit(header, sample, delimiter), delimiter, header, sample))
    if layout.header and not "".join(lines[start : start + 1]).strip(_DELIMITERS + " "):
        raise CommandError(f"--header {layout.header} is a line with no column names")
    if not readings:
        return None
    _, delimiter, header, sample = max(readings, key=lambda reading: reading[0])
    if may_be_text and not declared and not _is_table(header, sample, wanted):
        return None
    if layout.header is None and (doubt := _doubt(header, sample, wanted)):
        raise CommandError(
            f"cannot tell whether {doubt} is the header. If it is, pass --header {doubt.line}; "
            "if not, --header with the header's line, or --header 0 to go by column numbers"
        )
    if header and not header.cells:
        raise CommandError(f"{header} has a broken quote; --no-quotes reads quotes as text")
    records = list(_records(lines, header.last_line if header else start, delimiter, layout))
    return Table(delimiter, header, records)


def _records(lines: Sequence[str], start: int, delimiter: str, layout: Layout) -> Iterator[Record]:
    """Records that are not blank. After a broken quote, reading resumes on the next line."""
    broken_at = [0, 0]
    while start < len(lines):
        count, cells = 1, lines[start].split(delimiter)
        if layout.quotes is not False and '"' in lines[start]:
            count, cells = _quoted_cells(lines, start, delimiter, broken_at)
        text = "\n".join(lines[start : start + count])
        record = Record(start + 1, start + count, text, [cell.strip() for cell in cells])
        is_blank = not record.filled or (len(cells) == 1 and not text.strip(",; "))
        if not cells or not is_blank:
            yield record
        start += count


def _quoted_cells(
    lines: Sequence[str], start: int, delimiter: str, broken_at: list[int]
) -> tuple[int, list[str]]:
    """How many lines the record takes, and its cells: as it was saved, or else tidied.

    `broken_at` keeps the line on which each reading last broke. A quote that is left open above
    that line would break there too, so it is not followed again.
    """
    space_after_quote = rf'" +(?={re.escape(delimiter)}|$)'
    for tidies in (False, True):
        end = start + 1 if start + 1 < broken_at[tidies] else len(lines)
        rest = (lines[index] for index in range(start, end))
        ended = ((re.sub(space_after_quote, '"', line) if tidies else line) + "\n" for line in rest)
        reader = csv.reader(ended, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            cells = next(reader)
        except csv.Error:
            broken_at[tidies] = max(broken_at[tidies], start + reader.line_num)
            continue
        return reader.line_num, cells
    return 1, []


def _fit(header: Record | None, sample: Sequence[Record], delimiter: str) -> tuple[bool, float]:
    """How well a delimiter explains the file. One column wins where no other explains a third."""
    if delimiter == ONE_COLUMN:
        return header is not None, 1 / 3
    if header and len(header.cells) > 1:
        body = sample[sample.index(header) :]
        return True, sum(r.width <= header.width <= len(r.cells) for r in body) / len(body)
    split = [record for record in sample if len(record.cells) > 1]
    if len(split) < len(sample) or len({len(record.cells) for record in split}) > 1:
        split = [record for record in split if not record.is_prose]
    return False, len(split) / len(sample)


def _likeliest_header(sample: Sequence[Record], wanted: set[str]) -> Record | None:
    """The first of the widest rows of names: a title may be a name too."""
    top = enumerate(sample[:_TITLE_RECORDS])
    headers = [record for index, record in top if _is_header(record, sample[index + 1 :], wanted)]
    return max(headers, key=lambda record: len(record.filled), default=None)


def _is_header(record: Record, below: Sequence[Record], wanted: set[str]) -> bool:
    if not record.cells or _NUMBER.fullmatch(record.filled[0]):
        return False
    if _has_usual_names(record, wanted):
        return True
    is_names = len(record.filled) > 1 and all(map(_NAME.fullmatch, record.filled))
    opens_with_name = _NAME.fullmatch(record.filled[0])
    rows = [row.cells for row in below if row.cells != record.cells]
    for index, cell in enumerate(record.cells):
        column = [row[index] for row in rows if index < len(row) and row[index]]
        # "text" may be a kind of message: then it recurs, or follows a sentence.
        is_a_label = cell != record.filled[0] and (cell in column or not opens_with_name)
        if fold(cell) in wanted and not is_a_label:
            return True
        if (
            is_names
            and cell
            and 2 * len(column) > len(rows)
            and all(map(_NUMBER.fullmatch, column))
        ):
            return True
    return False


def _has_usual_names(record: Record, wanted: set[str]) -> bool:
    """Two of them, since one may be chance, or its only cell."""
    names = [fold(cell) for cell in record.filled]
    usual = [name for name in names if name in wanted or _USUAL_NAME.fullmatch(name)]
    return len(usual) >= min(2, len(names))


def _is_table(header: Record | None, sample: Sequence[Record], wanted: set[str]) -> bool:
    """Whether a file that may be lines of text has a header that such lines would not have."""
    if header is None or (header.is_prose and not _has_usual_names(header, wanted)):
        return False
    if len(header.cells) == 1:
        return header is sample[0] and fold(header.cells[0]) in wanted
    below = sample[sample.index(header) + 1 :]
    fitting = [record for record in below if len(record.cells) >= header.width]
    return header is sample[0] or 2 * len(fitting) > len(below)


def _doubt(header: Record | None, sample: Sequence[Record], wanted: set[str]) -> Record | None:
    """The record that may or may not be the header, if there is one."""
    first = sample[0]
    after_gaps = [b for a, b in pairwise(sample[:_TITLE_RECORDS]) if b.line > a.last_line + 1]
    if header is None:  # only a list of sentences is plainly without one
        if any(len(record.cells) > 1 for record in sample):
            return first
        return next(
            (r for r in (first, *after_gaps[:1]) if any(map(_NAME.fullmatch, r.cells))), None
        )
    if header is first:  # unless it is a title, with the header just below it
        rivals = [r for r in sample[1:2] if r in after_gaps or fold(r.text) in wanted]
        rivals = [r for r in rivals if r.width >= first.width and fold(r.text) != fold(first.text)]
        return next((r for r in rivals if _is_header(r, sample[2:], wanted)), None)

    position = sample.index(header)
    is_double_spaced = all(record in after_gaps for record in sample[position : position + 2])
    stands_apart = header in after_gaps and not is_double_spaced
    for index, above in enumerate(sample[:position]):
        is_narrow = len(above.filled) < len(header.filled) or above.is_prose > header.is_prose
        is_row = len(above.filled) > 1 and (
            _NUMBER.fullmatch(above.filled[0]) or _is_header(above, sample[index + 1 :], wanted)
        )
        asks = any(cell.endswith("?") for cell in above.cells)
        if is_row or asks or not (is_narrow or stands_apart or above.text.startswith("# ")):
            return header
    return None
