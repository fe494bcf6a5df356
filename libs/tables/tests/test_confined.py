"""SQL reaches only the rows that it is handed, even when nothing has read it beforehand."""

import polars as pl
import pyarrow.dataset as ds
import pytest

from lastgood.chassis.errors import Problem
from lastgood.tables.sql import confined
from lastgood.tables.sql.inputs import SqlTask, TableInput


@pytest.fixture
def rows(tmp_path):
    table, scratch = tmp_path / "orders.parquet", tmp_path / "scratch"
    pl.DataFrame({"id": [1, 2], "note": ["shown", "marker-7391"]}).write_parquet(table)
    (tmp_path / "decoy.csv").write_text("note\nmarker-7391\n")
    scratch.mkdir()

    def run(sql, *row_filters):
        task = SqlTask(
            sql.format(folder=tmp_path), (TableInput("orders", (table,), row_filters),), scratch, 64
        )
        with confined.run(task) as relation:
            return relation.fetchall()

    return run


@pytest.mark.parametrize(
    "sql",
    [
        "from '{folder}/decoy.csv'",
        "from read_parquet('{folder}/orders.parquet')",
        "from read_text('{folder}/decoy.csv')",
        "from glob('{folder}/*')",
        'from "whole table"',
        "from whole",
        "copy orders to '{folder}/out.csv'",
        "copy orders to '{folder}/orders.parquet'",
        "attach '{folder}/out.db'",
        "set enable_external_access = true; from '{folder}/decoy.csv'",
        "set memory_limit = '1TB'; select 1",
    ],
)
def test_sql_cannot_reach_a_file_or_lift_its_limits(rows, tmp_path, sql):
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}

    with pytest.raises(Problem) as refusal:
        rows(sql, "id = 1")

    assert "marker-7391" not in refusal.value.message
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before


def test_with_no_filter_left_no_row_is_let_through(rows):
    assert rows("from orders") == []


@pytest.mark.parametrize("others", [(), ("id = 1",)])
def test_a_filter_that_fails_is_an_error_that_quotes_no_row(rows, others):
    with pytest.raises(Problem) as refusal:
        rows("from orders", "note::int > 0", *others)

    assert refusal.value.code == "row_filter_failed"
    assert "shown" not in refusal.value.message and "marker" not in refusal.value.message


def test_the_error_of_an_unreadable_file_has_no_path(rows, tmp_path):
    (table := tmp_path / "orders.parquet").write_bytes(table.read_bytes()[:-100])

    with pytest.raises(Problem) as as_input:
        rows("from orders")
    with (
        pytest.raises(Problem) as opened_by_a_node,
        confined.connected(SqlTask("", (), tmp_path / "scratch", 64)),
    ):
        ds.dataset(table)

    for raised in (as_input, opened_by_a_node):
        assert "a stored file" in raised.value.message and str(tmp_path) not in raised.value.message
