"""A workbook loads one table for each sheet, under the same rules as text."""

import io
import re
import zipfile
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pytest

from lastgood.reader.report import FileRefused
from lastgood.reader.workbooks import sheets as workbooks
from libs.reader.tests.loading import load, load_all


def workbook(formats=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell, number_format in formats:
            sheet[cell].number_format = number_format
    book.save(file := io.BytesIO())
    return file.getvalue()


def rewritten(content, change):
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, change(old.read(name)))
    return file.getvalue()


def test_cells_keep_their_values():
    seen = datetime.fromisoformat("2024-01-02 10:30")
    row = [1, 0.1 + 0.2, 1.234, date(2024, 1, 2), seen, True, 'a, "b"\nc', 501, None]
    loaded = load(workbook([("H2", "00000")], Orders=[list("abcdefghi"), row]))
    assert loaded.rows == [(1, Decimal("0.3"), Decimal("1.234"), *row[3:7], "00501", None)]


def test_each_sheet_with_content_is_a_table_and_one_can_be_picked():
    content = workbook(Orders=[["id"], [1]], Blank=[], Staff=[["name"], ["Lee, Ann"]])
    assert [(table.sheet, table.rows) for table in load_all(content)] == [
        ("Orders", [(1,)]),
        ("Staff", [("Lee, Ann",)]),
    ]
    assert load(content, sheet="Staff").sheet == "Staff"
    with pytest.raises(FileRefused, match="no sheet named Other"):
        load(content, sheet="Other")


def test_the_line_is_the_row_number():
    rows = [[None, "Stock"], [], [None, "item", "qty"], *[[None, "two\nlines", 2]] * 9]
    rows += [[None, "nut", "#DIV/0!"], [None, "Total", 18]]
    loaded = load(workbook(Stock=rows))
    assert loaded.types == {"item": "text", "qty": "integer"}
    assert loaded.faults == [(13, "qty", "invalid_number"), (14, None, "totals_row")]


def test_a_wrong_stated_size_drops_no_rows():
    content = rewritten(
        workbook(Stock=[["a", "b"], [1, 2], [3, 4]]), lambda xml: xml.replace(b'"A1:B3"', b'"A1:A1"')
    )
    assert load(content).rows == [(1, 2), (3, 4)]


def test_a_formula_that_was_never_calculated_is_not_an_empty_cell():
    loaded = load(workbook(Stock=[["item", "qty"], *[["bolt", 2]] * 9, ["nut", "=B2*2"]]))
    assert loaded.faults == [(11, "qty", "invalid_number")]


def test_formulas_with_a_script_s_placeholder_for_a_result_get_a_warning():
    content = workbook(Stock=[["item", "qty"], ["bolt", 2], ["nut", "=B2*2"]])
    zeros = rewritten(content, lambda xml: re.sub(rb"</f><v ?/>|</f><v></v>", b"</f><v>0</v>", xml))
    calculated = rewritten(zeros, lambda xml: xml.replace(b'fullCalcOnLoad="1"', b""))
    assert (load(zeros).rows[1], load(zeros).warnings) == (("nut", 0), ["uncalculated_formulas"])
    assert load(calculated).warnings == []


def test_a_sheet_remembers_its_own_types():
    first = load(workbook(Stock=[["price"], [1.5]]))
    assert load(workbook(Stock=[["price"], [2]]), after=first).types == {"price": "decimal"}


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda xml: xml.replace(b"<sheetData>", b"<sheetData>" + b" " * 20_000_000), "file_too_large"),
        (lambda xml: xml.replace(b'r="A2"', b'r="XFD2"'), "too_many_columns"),
        (lambda xml: xml.replace(b'<row r="2"', b'<row r="2000000000"'), "file_too_large"),
        (lambda xml: xml.replace(b"</sheetData>", b""), "damaged_file"),
    ],
)
def test_a_hostile_or_broken_workbook_is_refused(change, code, monkeypatch):
    monkeypatch.setattr(workbooks, "_MAX_SHEET_ROWS", 1_000)
    with pytest.raises(FileRefused) as refusal:
        load(rewritten(workbook(Stock=[["a"], [1]]), change))
    assert refusal.value.code == code


@pytest.mark.filterwarnings("ignore:Title is more than 31 characters")
@pytest.mark.parametrize(
    ("sheet", "column"), [("s" * 201, "amount"), ("sales", "c" * 1001)], ids=["sheet", "column"]
)
def test_a_name_over_the_limit_is_refused(sheet, column):
    with pytest.raises(FileRefused) as refusal:
        load_all(workbook(**{sheet: [["id", column], [1, 2]]}))

    assert refusal.value.code == "name_too_long"
