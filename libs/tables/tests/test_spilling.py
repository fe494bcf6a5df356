"""A query that outgrows its memory goes on, on disk, and its table is read only a little ahead of it."""

import duckdb
import pyarrow as pa
import pytest

from lastgood.chassis.errors import Problem
from lastgood.tables.sql import confined, datasets, tasks
from lastgood.tables.sql.inputs import SqlTask, TableInput

ROWS = 400_000


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("spilling") / "t.parquet"
    rows = f"select i as id, repeat('x', 200) || i as note from range({ROWS}) t(i)"
    duckdb.sql(f"copy ({rows}) to '{path}' (row_group_size 10240)")
    return TableInput("t", (path,), None)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(datasets, "_PIECE_BYTES", 1024**2)


def answer(table, folder, sql, max_rows=10, spill_mb=1024):
    return tasks.query(SqlTask(sql, (table,), folder, 64, max_rows, spill_mb=spill_mb), None)


def test_a_sort_spills_up_to_its_limit(table, tmp_path):
    sql = "select last(id), count(note) from (from t order by note desc offset 1)"

    assert answer(table, tmp_path, sql)["rows"] == [(0, ROWS - 1)]
    with pytest.raises(Problem, match="the disk that it may spill to"):
        answer(table, tmp_path, sql, spill_mb=1)


def test_a_table_is_read_in_order_and_not_far_ahead(table, tmp_path):
    before, ahead, ids = pa.total_allocated_bytes(), 0, []
    with confined.run(SqlTask("from t", (table,), tmp_path, 64)) as relation:
        for batch in relation.to_arrow_reader(10_000):
            ahead = max(ahead, pa.total_allocated_bytes() - before)
            ids += batch["id"].to_pylist()

    assert ids == list(range(ROWS))
    assert ahead < 40 * 1024**2


@pytest.mark.parametrize(
    ("sql", "row"),
    [
        ("select count(*) from t", (ROWS,)),
        ("select count(*), min(id) from t where id >= 399990 or id = 5", (11, 5)),
        ("select count(note) from t where id < 0", (0,)),
        ("select count(*) from t a join t b on a.id = b.id + 1", (ROWS - 1,)),
        ("select id from t limit 1", (0,)),
    ],
)
def test_reading_in_pieces_changes_no_answer(table, tmp_path, sql, row):
    assert answer(table, tmp_path, sql)["rows"] == [row]


def test_an_answer_with_too_many_cells_is_cut(table, tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "MOST_CELLS", 7)

    found = answer(table, tmp_path, "select id, -id from t")

    assert (found["rows"], found["truncated"]) == ([(0, 0), (1, -1), (2, -2)], True)
