"""Files that a fuzzer wrote."""

import pytest

from recloser.cli.rows import BadRow, Row, Source, read_rows


def rows_of(path, text):
    path.write_text(text)
    return read_rows(Source(path, encoding="utf-8"))


@pytest.mark.parametrize(("depth", "kind"), [(99, Row), (100, BadRow), (700, BadRow)])
def test_json_that_no_worker_could_read_back_is_a_bad_row(tmp_path, depth, kind):
    deep = "[" * depth + "1" + "]" * depth
    rows = rows_of(tmp_path / "rows.jsonl", f'{{"text": {deep}}}\n{{"text": "fine"}}')
    assert list(map(type, rows)) == [kind, Row]


def test_rows_among_quotes_that_never_close_are_still_read(tmp_path):
    text = 'id,text\n1","open\n2,""\n3,plain\n4","open\n5,"two\nlines, whole"\n'
    rows = rows_of(tmp_path / "rows.csv", text)
    assert [(row.line, row.value) for row in rows if isinstance(row, Row)] == [
        (4, "plain"),
        (6, "two\nlines, whole"),
    ]
    assert [row.line for row in rows if isinstance(row, BadRow)] == [2, 3, 5]
