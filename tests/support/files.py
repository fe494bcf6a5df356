"""Files to upload."""

import csv
import io

import openpyxl

_ROWS = [
    f"{n},{'North' if n <= 4 else 'South' if n <= 7 else 'West'},2026-03-{n:02},{n}.50\n"
    for n in range(1, 10)
]

ORDERS = "id,region,day,amount\n" + "".join(_ROWS)
"""Nine rows that sum to 49.50: ids 1 to 4 in the North, 5 to 7 in the South, 8 and 9 in the West."""

BAD_LINES = ["10,South,2026-02-30,1.00", "11,South,2026-03-11"]
SHORT_ORDERS = ORDERS + "".join(f"{line}\n" for line in BAD_LINES)
"""The same, and lines 11 and 12, which can't be read."""

AMBIGUOUS_DATES = "id,due\n1,01/02/2026\n2,03/04/2026\n"

IMAGE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))


def workbook(**sheets):
    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def records(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))
