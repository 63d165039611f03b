import contextlib
import csv
import io
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recloser.cli.errors import CommandError
from recloser.cli.rows import BadRow, Row, read_rows

BANKING = Path(__file__).parents[3] / "shared" / "data" / "banking77" / "test.csv"

CLEAN = 'message,kind\n"Hi, it’s lost",card\nCafé fee,billing\n"two\nlines",other\n'
MESSAGES = ["Hi, it’s lost", "Café fee", "two\nlines"]
SEMICOLONS = 'message;kind\nHi, it’s lost;card\nCafé fee;billing\n"two\nlines";other\n'
AS_SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "cp1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "sep line": "sep=^\n" + SEMICOLONS.replace(";", "^"),
    "blank rows": "\n" + CLEAN.replace("card\n", "card\n\n,\n  \n") + ",\n",
    "title": "Tickets\n" + CLEAN,
    "title with a comma": "Tickets, March\n\n" + CLEAN,
    "title that is the field": "Message\n" + CLEAN,
    "padded title": "Tickets, March;\nExported;2025-03-01\n;\n" + SEMICOLONS,
    "empty columns": CLEAN.replace("kind\n", "kind,,\n").replace("card\n", "card,,\n"),
    "spaces": CLEAN.replace('lost",', 'lost" , ').replace("message,", " message ,"),
    "fenced": f"```csv\n{CLEAN}```\n",
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")

    def read(name, content, field=None, **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_rows(folder / name, field, **options))

    return read


def values(rows):
    """Each row's value, or the line number of a bad one."""
    return [row.line if isinstance(row, BadRow) else row.value for row in rows]


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_table_as_people_save_it_reads_like_the_clean_one(read, form):
    assert values(read("A.CSV", AS_SAVED[form], " MESSAGE")) == MESSAGES
    assert values(read("A.CSV", AS_SAVED[form])) == values(read("clean.csv", CLEAN))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", 'text, please\n\n "b" \na\u2028b\n', ["text, please", '"b"', "a\u2028b"]),
        ("a.txt", "id\ttext\n1\ta\n".encode("utf-16"), ["a"]),
        ("a.csv", "message\nhi, there\nyes, no\n", ["hi, there", "yes, no"]),
        ("a.csv", 'Tickets\n\ntext\n"a, b"\nc, d\n', ["a, b", "c, d"]),
        ("a.csv", "March tickets\n\nmessage\nfirst one\nsecond\n", ["first one", "second"]),
        ("a.csv", "Where is my card?\nhelp\n", ["Where is my card?", "help"]),
        ("a.csv", "id,Text\n1,a\nid,Text\n2,b\n", ["a", "b"]),
        ("a.csv", "type,body\ntext,hello\n", [{"type": "text", "body": "hello"}]),
        ("a.csv", "text,id\n" + "x" * 200_000 + ",1\n", ["x" * 200_000]),
        ("a.jsonl", '"a"\n{"Text": "b\u2028c"}\n', ["a", "b\u2028c"]),
        ("a.jsonl", '{"n": 0}\n0\n', [{"n": 0}, 0]),
        ("a.json", '{\n  "text": "a"\n}', ["a"]),
        ("a.csv", "", []),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_without_a_field_the_plain_reading_is_taken(read, name, content, expected):
    assert values(read(name, content)) == expected


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "text,id\na,1\nb,2,3\nc\n,4\nd,5\n", ["a", 3, 4, 5, "d"]),
        ("a.csv", 'text,id\n"a\nb",1\n"open,2\nc,3\n"d, e",4\n"f', ["a\nb", 4, "c", "d, e", 7]),
        ("a.csv", "text,id\né,1\n".encode() + b"\xe9,2\nb,3\n", ["é", 3, "b"]),
        ("a.txt", b"a\n\xff\xfe b\nc\n" + "привет".encode("cp1251"), ["a", 2, "c", 4]),
        ("a.jsonl", '{"text": \n{"text": "a"}\n{"id": 1}\nnull\n"\\ud800"', [1, "a", 3, 4, 5]),
        ("a.jsonl", "[" * 100_000 + '\n"a"', [1, "a"]),
        ("a.json", '[\n "a",\n\n {"text":\n ""}, "b"\n]', ["a", 4, "b"]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_row_has_its_physical_line_and_the_rest_go_on(read, name, content, expected):
    assert values(read(name, content)) == expected


def test_extra_fields_come_along_where_they_are_filled(read):
    rows = read("a.csv", "Notes\n\nID,text\n7,a\n,b\n", extra=["id"])
    assert rows == [Row(4, "a", {"id": "7"}), Row(5, "b", {})]


def test_without_default_fields_even_one_column_is_a_whole_row(read):
    assert values(read("a.csv", "text\na\n", default_fields=())) == [{"text": "a"}]


@pytest.mark.parametrize("content", ["a\nb\n", "id,text\n1,a\n2,b", '{"text":"a"}\n{"text":"b"}'])
def test_the_format_of_stdin_is_told_from_its_content(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert values(read_rows(Path("-"))) == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "Tickets\n" + SEMICOLONS, "no field 'text'; it has 'message', 'kind'"),
        ("a.jsonl", '{"a": 1}\n{"b": 2}', "no field 'text'; it has 'a', 'b'"),
        ("a.csv", "text,text\na,b\n", "more than one column named 'text'"),
        ("a.json", '[\n{"text": "a"},\n{"text"\n]', "not valid JSON.*line 4"),
        ("a.xlsx", b"PK\x03\x04", "Excel workbook.*save it as CSV"),
        ("a.csv", bytes(range(256)), "not a text file"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_is_wrong_with_the_whole_file_is_a_command_error(read, name, content, cause):
    with pytest.raises(CommandError, match=cause):
        read(name, content, "text")


def test_a_missing_file_is_one_plain_line_before_any_row_is_asked_for():
    with pytest.raises(CommandError, match=r"^cannot read no such\\x1b.csv: No such file"):
        read_rows(Path("no\nsuch\x1b.csv"))


CELLS = st.text('ab é,;|"\t\n\u2028', min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_saves_is_read_back(read, rows, delimiter):
    saved = io.StringIO()
    csv.writer(saved, delimiter=delimiter).writerows([("kind", "text"), *rows])
    assert values(read("a.csv", saved.getvalue())) == [text for _, text in rows]


@given(
    st.binary() | st.text('text,;"{}[]:\n\r\\ 1').map(str.encode),
    st.sampled_from(["a.csv", "a.json", "a.txt"]),
    st.sampled_from([None, "text"]),
)
def test_any_bytes_give_rows_in_order_or_a_command_error(read, content, name, field):
    with contextlib.suppress(CommandError):
        lines = [row.line for row in read(name, content, field)]
        assert lines == sorted(lines)


@pytest.mark.skipif(not BANKING.exists(), reason="the BANKING77 data set is not in ../shared")
def test_a_real_data_set_is_read_whole():
    with BANKING.open(newline="", encoding="utf-8") as file:
        expected = [row["text"].strip() for row in csv.DictReader(file)]
    assert len(expected) == 3080
    assert values(read_rows(BANKING)) == expected
