import sys

import pytest

from recloser.cli.rows import Source
from tests.fleet import unique


@pytest.fixture
def app_and_rows(tmp_path, monkeypatch, server):
    """Writes the module `acting` and a table of texts, for `run_file` in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    server.set_env(monkeypatch)
    monkeypatch.setattr("recloser.cli.serve.batch._stop_on_sigterm", lambda: None)

    def write(app, *texts):
        (tmp_path / "acting.py").write_text(app.format(name=unique()))
        (rows := tmp_path / "rows.csv").write_text("\n".join(["text", *texts]))
        return __import__("acting"), Source(rows)

    yield write
    del sys.modules["acting"]
