"""Finding the header among a file's first rows: below any titles, on one line or several, or absent."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from lastgood.tables.reading import warnings
from lastgood.tables.reading.dialect import Dialect
from lastgood.tables.reading.layout import Layout, column_names
from lastgood.tables.reading.report import ReadWarning
from lastgood.tables.reading.sample import TYPED_KINDS, Row
from lastgood.tables.reading.values import Kind

_MAX_HEADER_ROWS = 3
_UNIT = re.compile(r"\s*(?:[(\[].*[)\]])?\s*")


@dataclass(frozen=True)
class _Body:
    """What the bulk of a table looks like."""

    width: int
    kinds: dict[int, Kind]
    """The columns that mostly hold numbers, dates or booleans."""

    def fitting(self, row: Row) -> int:
        return sum(row.kinds[at] is kind for at, kind in self.kinds.items() if at < row.width)

    def named(self, row: Row) -> int:
        """How many typed columns have something else in this row."""
        return sum(
            row.kinds[at] not in (kind, Kind.EMPTY) for at, kind in self.kinds.items() if at < row.width
        )

    def has_names(self, row: Row) -> bool:
        return self.named(row) > 0 and not self.fitting(row)

    def holds(self, row: Row) -> bool:
        """Trailing delimiters may be on the header, on the rows, or on both."""
        return row.used_width <= self.width <= row.width or row.width == self.width - 1


def find_layout(rows: list[Row], dialect: Dialect, header_line: int | None) -> Layout:
    """With `header_line` set, `rows` start at that line."""
    if header_line:
        return _layout(dialect, rows[:1], rows[1:])
    body = _body_of(_first_table(rows))
    start = _table_start(rows, body)
    titles, table = rows[:start], rows[start:]
    if header_line == 0:
        return _layout(dialect, [], rows)
    header = _header_rows(table, body)
    if header and titles and _is_group_row(titles[-1], header[0]):
        header.insert(0, titles.pop())
    found = []
    if titles:
        found.append(warnings.title_lines(len(titles), titles[0].line, (header or table)[0].line))
    if not header:
        found.append(warnings.no_header(table[0].line))
    if len(header) > 1:
        found.append(warnings.header_lines(header[0].line, header[-1].last_line))
    below = [row for row in table if not header or row.line > header[-1].line]
    return _layout(dialect, header, below, tuple(found))


def _first_table(rows: list[Row]) -> list[Row]:
    """The rows above a second table, which may be the longer one. Otherwise all of them."""
    gaps = [at for at, row in enumerate(rows) if row.after_gap and at]
    for start, stop in pairwise([0, *gaps[:5]]):
        section = [row for row in rows[start:stop] if row.filled > 1]
        if len(section) < 3 or len(section) < 4 - (section[0].filled > 2):
            continue
        body = _body_of(section)
        is_uniform = 5 * sum(body.fitting(row) == len(body.kinds) for row in section[1:]) >= 4 * len(
            section[1:]
        )
        if body.has_names(section[0]) and is_uniform and not section[0].cells[0].rstrip().endswith(":"):
            return section
    return rows


def _body_of(rows: list[Row]) -> _Body:
    widths = Counter(row.width for row in rows)
    if len(widths) > 1:
        widths.pop(1, None)
    width = max(widths, key=widths.__getitem__)
    table = [row for row in rows if row.width == width]
    bulk = table[len(table) // 3 :][:30] if len(table) > 2 else table[-1:]
    kinds = {}
    for at, column in enumerate(zip(*(row.kinds for row in bulk), strict=True)):
        seen = Counter(kind for kind in column if kind is not Kind.EMPTY)
        for kind in TYPED_KINDS:
            if 2 * seen[kind] > seen.total():
                kinds[at] = kind
    return _Body(width, kinds)


def _table_start(rows: list[Row], body: _Body) -> int:
    start = next(
        at for at in range(len(rows)) if _may_start(rows, at, body) and not _is_title(rows, at, body)
    )
    if not start or body.has_names(rows[start]) or rows[start].after_gap:
        return start
    # Names over rows of another width are a header that the rows don't match, not a title.
    if _could_be_names(rows[start - 1]) and not _is_title_for_text(rows[start - 1], rows[start], body):
        return start - 1
    # So are names with a few damaged rows between them and the first whole one.
    is_unbroken = not any(row.after_gap for row in rows[1:start])
    return 0 if is_unbroken and _could_be_names(rows[0]) and body.fitting(rows[start]) else start


def _may_start(rows: list[Row], at: int, body: _Body) -> bool:
    row = rows[at]
    if row.width == body.width or row.used_width <= body.width < row.width:
        return True
    below = [other for other in rows[at + 1 : at + 20] if other.width == body.width]
    only_trailing = bool(below) and all(other.used_width <= row.width for other in below[:3])
    return only_trailing and 1 < row.width < body.width


def _could_be_names(row: Row) -> bool:
    is_prose = any(cell.startswith((" ", "#")) or cell.endswith(":") for cell in row.cells)
    return row.filled > 1 and not is_prose and not any(kind in TYPED_KINDS for kind in row.kinds)


def _is_title_for_text(above: Row, first: Row, body: _Body) -> bool:
    """Over a table of nothing but text, a much shorter line is a title."""
    return not body.kinds and above.filled <= first.filled / 2


def _is_title(rows: list[Row], at: int, body: _Body) -> bool:
    """Whether a row as wide as the table is a title or a detail of the export, above the header."""
    row = rows[at]
    if body.width == 1:
        return (
            at == 0
            and len(rows) > 2
            and rows[1].after_gap
            and not rows[2].after_gap
            and body.has_names(rows[1])
        )
    if row.cells[0].startswith("#") and at + 1 < len(rows) and body.has_names(rows[at + 1]):
        return True
    for later in rows[at + 1 : at + 40]:
        if later.cells == row.cells or not body.holds(later):
            continue
        is_header = (
            body.has_names(later)
            or _names_periods(later, body)
            or (not body.kinds and _could_be_names(later))
        )
        if is_header and later.filled > row.filled:
            is_sparse = row.filled <= max(1, later.filled / 2) or (row.filled == 2 and row.used_width == 2)
            if body.kinds:
                return (
                    is_sparse
                    or later.after_gap
                    or (
                        later.filled == later.width
                        and len(set(later.cells)) == later.width
                        and not _UNIT.fullmatch(later.cells[-1])
                        and row.used_width < later.width
                    )
                )
            return is_sparse and (row.used_width == 1 or later.after_gap)
        if is_header and later.after_gap and body.kinds and body.width == 2:
            return not (body.has_names(row) and body.fitting(rows[at + 1])) or row.cells[0].endswith(":")
        if later.filled > 2:
            return False
    return False


def _is_group_row(above: Row, header: Row) -> bool:
    """A row of group names is part of the header when the names below don't stand without it."""
    names = [cell.strip() for cell in header.cells[: header.used_width]]
    is_adjacent = above.last_line + 1 == header.line and above.width == header.width
    return is_adjacent and above.used_width > 1 and len(set(names)) < len(names)


def _header_rows(table: list[Row], body: _Body) -> list[Row]:
    first = table[0]
    if first.width == body.width and not _is_header(first, body, alone=len(table) == 1):
        return []
    header = [first]
    for row in table[1:_MAX_HEADER_ROWS]:
        if row is table[-1] or row.after_gap or not _continues_header(row, header[-1], body):
            break
        header.append(row)
    return header


def _is_header(row: Row, body: _Body, *, alone: bool) -> bool:
    if _names_periods(row, body) or not body.fitting(row):
        return True
    if alone:
        return False
    # A name over a column of numbers shows a header, unless the row is data with one bad value.
    return body.named(row) > 0 and (body.fitting(row) <= body.named(row) or _is_plain_name(row, body))


def _is_plain_name(row: Row, body: _Body) -> bool:
    return 0 in body.kinds and row.kinds[0] is Kind.TEXT and not any(map(str.isdigit, row.cells[0]))


def _names_periods(row: Row, body: _Body) -> bool:
    """Columns named for years, or numbered from 0 as pandas does."""
    typed = [cell.strip() for cell, kind in zip(row.cells, row.kinds, strict=True) if kind in TYPED_KINDS]
    if len(typed) < 2 or not all(cell.isascii() and cell.isdigit() and len(cell) <= 4 for cell in typed):
        return False
    numbers = [int(cell) for cell in typed]
    steps = {after - before for before, after in pairwise(numbers)}
    if all(1800 <= number <= 2200 for number in numbers):
        return (
            len(steps) == 1 and 0 < abs(min(steps)) <= 10
            if len(numbers) < 4
            else min(steps) > 0 or max(steps) < 0
        )
    return steps == {1} and numbers[0] in (0, 1) and (not row.cells[0] or len(numbers) >= 4 + 2 * numbers[0])


def _continues_header(row: Row, above: Row, body: _Body) -> bool:
    if row.width != above.width or row.cells == above.cells or not body.has_names(row):
        return False
    if any(kind in TYPED_KINDS for kind in row.kinds):
        return False
    names = [cell.strip() for cell in above.cells[: row.used_width]]
    has_groups = len(set(names)) < len(names) or not all(names[1:])
    is_units = all(_UNIT.fullmatch(row.cells[at]) for at in body.kinds if at < row.width)
    has_gaps = row.filled == body.named(row) < len(names)
    # One word in a number column is more likely a bad first row, which must be kept aside and not swallowed.
    return has_groups or is_units or has_gaps or body.named(row) >= max(2, len(body.kinds) / 2)


def _layout(
    dialect: Dialect, header: list[Row], below: list[Row], found: tuple[ReadWarning, ...] = ()
) -> Layout:
    written = _joined(header) if header else [""] * _body_of(below).width
    named = max((row.used_width for row in header), default=0)
    width, trailing = _width(len(written), named, below)
    if header and _has_row_names(header[0], below, dialect):
        written, width, trailing = ["", *written], len(written) + 1, 0
    header_line, first_data_line = (
        (header[0].line, header[-1].last_line + 1) if header else (0, below[0].line)
    )
    names = column_names(written[:width])
    as_written = [row.cells[:width] for row in header if row.width >= width]
    own = below[: next((at for at, row in enumerate(below) if row.after_gap and at > 1), None)]
    own = [row for row in own[:30] if row.width == width + trailing]
    typed = tuple(at for at in _body_of(own).kinds if at < width) if own else ()
    return Layout(dialect, names, as_written, header_line, first_data_line, trailing, typed, warnings=found)


def _width(written: int, named: int, below: list[Row]) -> tuple[int, int]:
    """The number of columns, and of the empty fields after them on most rows."""
    widths = Counter(row.width for row in below if row.width >= named)
    usual = max(widths, key=lambda width: (widths[width], width == written), default=written)
    used = [row.used_width for row in below if row.width == usual]
    if usual > written:
        has_trailing = 2 * sum(width <= written for width in used) > len(used) and 2 * len(used) > len(below)
        if not has_trailing:
            return written, 0
    width = max(1, named, *(width for width in used if width <= written))
    return width, usual - width


def _has_row_names(header: Row, below: list[Row], dialect: Dialect) -> bool:
    """R's write.table quotes a name at the start of each row, and gives that column no heading."""
    quote = dialect.quote.encode()
    if not below or not all(row.raw.startswith(quote) for row in (header, *below)):
        return False
    is_wider = all(row.width == header.width + 1 for row in below) and any(row.cells[-1] for row in below)
    return is_wider and len({row.cells[0] for row in below}) == len(below)


def _joined(header: list[Row]) -> list[str]:
    """Each column's names from top to bottom. A group's name carries on over the blanks to its right."""
    if len(header) == 1:
        return header[0].cells
    groups, *lower = (row.cells for row in header)
    names, group = [], ""
    for top, *rest in zip(groups, *lower, strict=True):
        group = top.strip() or (group if any(rest) else "")
        names.append(" ".join(dict.fromkeys(filter(None, (group, *map(str.strip, rest))))))
    return names
