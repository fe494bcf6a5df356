"""Workbooks: each sheet is written out as text, one line for each row, and read under the same rules.

openpyxl streams a sheet, so a stray cell in its far corner costs no memory, and it shows error cells and
number formats, which faster readers drop.
"""

import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import openpyxl

from lastgood.reader.dialect import Dialect
from lastgood.reader.options import Limits, ReadOptions
from lastgood.reader.report import FileRefused, TableRead, size_in_words
from lastgood.reader.rows.table import TextTable, read_table
from lastgood.reader.text.opening import open_table, too_many_columns
from lastgood.reader.types.memory import Memory
from lastgood.reader.types.warnings import uncalculated_formulas
from lastgood.reader.workbooks.sheet_cells import cell_as_text
from lastgood.reader.workbooks.sheet_formulas import awaits_calculation, has_bare_formulas, with_bare_formulas

# XML can't hold these control characters, so they are free to stand for the line breaks in a cell.
_DIALECT = Dialect(stand_ins=(("\x1e", "\n"), ("\x1d", "\r")))
_LONGEST_SHEET_NAME = 200
_NEEDS_QUOTES = re.compile('[,"]')
_MAX_SHEET_ROWS = 1_048_576
_MAX_EXPANSION = 200
_SMALL_BYTES = 16 * 1024**2
_ARCHIVE_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)
_DAMAGE = (*_ARCHIVE_DAMAGE, SyntaxError, LookupError, ValueError, TypeError, AttributeError, OverflowError)


def read_workbook(
    path: Path,
    out: Path,
    options: ReadOptions,
    limits: Limits,
    memories: Mapping[str, Memory],
    progress: Callable[[float], None],
) -> list[TableRead]:
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out) as scratch:
        with _library_errors():
            _check_archive(path, limits)
            doubts = (uncalculated_formulas(),) if awaits_calculation(path) else ()
            sheets = _write_sheets(path, Path(scratch), options, limits, lambda share: progress(0.8 * share))
        if not sheets:
            raise FileRefused("empty_file", "The workbook is empty: no sheet has a header or rows.")
        tables = []
        for number, (name, text) in enumerate(sheets.items(), 1):
            folder = out if len(sheets) == 1 else out / f"sheet-{number}"
            sheet_progress = _part_of(progress, 4 * len(sheets) + number - 1, 5 * len(sheets))
            try:
                layout, rows = open_table(text, "utf-8", options, limits, _DIALECT)
                layout = replace(layout, from_workbook=True, warnings=layout.warnings + doubts)
                table = TextTable(text, "utf-8", layout, rows, name)
                memory = memories.get(name, Memory())
                tables.append(read_table(table, folder, options, limits, memory, sheet_progress))
            except FileRefused as refusal:
                raise FileRefused(refusal.code, f"Sheet {name}: {refusal.message}") from None
        return tables


def _part_of(progress: Callable[[float], None], done: int, total: int) -> Callable[[float], None]:
    return lambda share: progress((done + share) / total)


@contextmanager
def _library_errors() -> Iterator[None]:
    """openpyxl has no error type of its own for a damaged file, and its messages can quote cells."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except _DAMAGE:
        raise FileRefused(
            "damaged_file", "The workbook is damaged or cut short. Save it again as .xlsx."
        ) from None


def _check_archive(path: Path, limits: Limits) -> None:
    """The sizes in the archive's directory can be trusted: zipfile never reads past them."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    if not any(member.filename.endswith("workbook.xml") for member in members):
        message = "The file is not a table: it is a zip archive or a document, but not an .xlsx workbook."
        raise FileRefused("not_a_table", message)
    expanded, limit = (
        sum(member.file_size for member in members),
        min(limits.max_workbook_bytes, limits.max_file_bytes),
    )
    if expanded > limit:
        raise FileRefused(
            "file_too_large", f"The workbook expands to more than the limit of {size_in_words(limit)}."
        )
    if expanded > max(_SMALL_BYTES, _MAX_EXPANSION * path.stat().st_size):
        message = f"The workbook expands to more than the limit of {_MAX_EXPANSION} times its size."
        raise FileRefused("file_too_large", message)


def _write_sheets(
    path: Path, scratch: Path, options: ReadOptions, limits: Limits, progress: Callable[[float], None]
) -> dict[str, Path]:
    """The sheets that hold anything, by name."""
    written = {}
    with ExitStack() as stack:
        book = stack.enter_context(_open(path, calculated=True))
        formulas = stack.enter_context(_open(path, calculated=False)) if has_bare_formulas(path) else None
        if any(len(name) > _LONGEST_SHEET_NAME for name in book.sheetnames):
            message = f"A sheet's name is over the limit of {_LONGEST_SHEET_NAME} characters. Shorten it."
            raise FileRefused("name_too_long", message)
        sheets = [sheet for sheet in book.worksheets if options.sheet in (None, sheet.title)]
        if options.sheet is not None and not sheets:
            names = ", ".join(book.sheetnames)
            raise FileRefused(
                "no_such_sheet", f"The workbook has no sheet named {options.sheet}. It has: {names}."
            )
        for index, sheet in enumerate(sheets):
            rows = _rows(sheet, _part_of(progress, index, len(sheets)))
            if formulas:
                rows = map(with_bare_formulas, rows, _rows(formulas[sheet.title], lambda _: None))
            texts = (_as_texts(row, options.decimal_mark or ".", limits) for row in rows)
            if _write_text(texts, text := scratch / f"{index}.csv", limits):
                written[sheet.title] = text
    return written


@contextmanager
def _open(path: Path, *, calculated: bool) -> Iterator[Any]:
    with (
        path.open("rb") as file,
        closing(openpyxl.load_workbook(file, read_only=True, data_only=calculated, keep_links=False)) as book,
    ):
        yield book


def _rows(sheet: Any, progress: Callable[[float], None]) -> Iterator[Sequence[Any]]:
    claimed_rows = sheet.max_row or _MAX_SHEET_ROWS
    # Some programs write a wrong size, and rows beyond it would be dropped.
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > _MAX_SHEET_ROWS:
            raise FileRefused("file_too_large", f"A sheet is over the limit of {_MAX_SHEET_ROWS:,} rows.")
        if number % 5_000 == 0:
            progress(min(1, number / claimed_rows))
        yield row


def _as_texts(row: Sequence[Any], decimal_mark: str, limits: Limits) -> list[str]:
    """Without the empty cells at the row's end."""
    cells = ["" if cell.value is None else cell_as_text(cell, decimal_mark) for cell in row]
    while cells and not cells[-1].strip():
        cells.pop()
    if len(cells) > limits.max_columns:
        raise too_many_columns(len(cells), limits)
    return cells


def _write_text(rows: Iterator[list[str]], path: Path, limits: Limits) -> bool:
    """A sheet doesn't store its empty cells, so each row is filled out to the columns in use."""
    ragged, widths, margin, size_bytes = path.with_suffix(".ragged"), [], limits.max_columns, 0
    with ragged.open("wb") as file:
        for cells in rows:
            widths.append(len(cells))
            margin = min(margin, next((at for at, cell in enumerate(cells) if cell), margin))
            size_bytes += file.write(",".join(map(_as_field, cells)).encode(errors="surrogatepass") + b"\n")
            if size_bytes > limits.max_workbook_bytes:
                limit = size_in_words(limits.max_workbook_bytes)
                raise FileRefused(
                    "file_too_large", f"The workbook expands to more than the limit of {limit}."
                )
    width = max(widths, default=0)
    with ragged.open("rb") as lines, path.open("wb") as file:
        for line, used in zip(lines, widths, strict=True):
            file.write(line[margin:-1] + b"," * (width - used) + b"\n" if used else b"\n")
    ragged.unlink()
    return width > 0


def _as_field(text: str) -> str:
    text = text.replace("\n", "\x1e").replace("\r", "\x1d")
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
