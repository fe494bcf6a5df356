"""`lastgood check`, as a script or a person would use it."""

import json
import subprocess
import sys

import openpyxl
import polars as pl
import pytest

from lastgood.cli.main import main

ORDERS = "id,due\n1,01/02/2024\n2,03/04/2024\n3\n"


@pytest.fixture
def orders(tmp_path):
    (tmp_path / "orders.csv").write_text(ORDERS)
    return str(tmp_path / "orders.csv")


def test_the_report_for_people_gives_counts_types_warnings_and_lines(orders, capsys):
    assert main(["check", orders]) == 0
    said = capsys.readouterr().out
    for words in (
        "3 rows in the file: 2 loaded, 1 kept aside",
        "integer",
        "--date-order",
        "line 4: The row has 1 field",
    ):
        assert words in said


def test_options_reach_the_reader_and_out_holds_both_kinds_of_row(orders, tmp_path, capsys):
    out = tmp_path / "out"
    flags = ["--json", "--strict", "--out", str(out), "--date-order", "dmy", "--type", "id=text"]
    assert main(["check", orders, *flags]) == 3

    report = json.loads(capsys.readouterr().out)
    assert (report["rowsInFile"], report["checked"], report["byReason"]) == (
        3,
        True,
        {"wrong_column_count": 1},
    )
    assert pl.read_parquet(out / "data").cast(pl.String).rows() == [("1", "2024-02-01"), ("2", "2024-04-03")]
    assert pl.read_csv(out / "kept-aside.csv").select("line", "reason").rows() == [(4, "wrong_column_count")]


def test_a_second_run_leaves_no_stale_parts_and_deletes_nothing_else(orders, tmp_path, capsys):
    book, out = openpyxl.Workbook(), tmp_path / "out"
    for sheet in (book.active, book.create_sheet("Staff")):
        sheet.append(["name"])
    book.save(tmp_path / "book")
    main(["check", str(tmp_path / "book"), "--out", str(out), "--json"])
    assert [sheet["sheet"] for sheet in json.loads(capsys.readouterr().out)["sheets"]] == ["Sheet", "Staff"]
    (out / "data" / "part-000007.parquet").touch()
    (out / "data" / "mine.parquet").touch()

    main(["check", orders, "--out", str(out)])

    left = {path.relative_to(out).as_posix() for path in out.rglob("*")}
    assert left == {"data", "data/mine.parquet", "data/part-000000.parquet", "kept-aside.csv"}


def test_a_refusal_exits_with_one_and_keeps_the_last_output(orders, tmp_path, capsys, monkeypatch):
    main(["check", orders, "--out", str(tmp_path / "out")])
    capsys.readouterr()
    monkeypatch.setenv("LASTGOOD_MAX_COLUMNS", "1")

    assert main(["check", orders, "--json", "--out", str(tmp_path / "out")]) == 1
    assert json.loads(capsys.readouterr().out)["error"]["code"] == "too_many_columns"
    assert pl.read_parquet(tmp_path / "out" / "data").height == 2


def test_a_missing_file_or_a_bad_option_gets_a_message(orders, capsys):
    assert main(["check", orders + ".gone"]) == 1
    assert main(["check", orders, "--encoding", "klingon"]) == 2
    missing, unknown = capsys.readouterr().err.splitlines()
    assert "No such file" in missing
    assert "not a known encoding" in unknown


def test_check_reads_a_pipe_and_imports_nothing_of_the_server():
    command = [sys.executable, "-X", "importtime", "-m", "lastgood.cli", "check", "/dev/stdin", "--json"]
    done = subprocess.run(command, input=ORDERS, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["rowsLoaded"] == 2
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {
        "pydantic",
        "sqlalchemy",
        "lastgood.chassis.errors",
        "duckdb",
        "pyarrow",
        "openpyxl",
    }
