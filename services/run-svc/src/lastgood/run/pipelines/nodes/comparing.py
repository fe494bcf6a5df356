"""Compares lots of rows, whatever their order, and cuts rows out by their place. Runs inside a child process."""

import hashlib
from collections.abc import Collection, Sequence

import pyarrow.parquet as pq

from lastgood.reader.columns import DATE_TYPES, ColumnType, folded, quoted
from lastgood.run.pipelines.flows import ROW, Compare, Cut, Flow, Overlap
from lastgood.run.pipelines.nodes.merging import are_of_one_family
from lastgood.run.pipelines.nodes.session import Session

_TIMES = set(DATE_TYPES) - {ColumnType.DATE}


def digest(session: Session, flow: Flow) -> str:
    """Of the one row that all its full rows are. Empty if they differ."""
    session.show("t", flow)
    cells = ", ".join(f"{quoted(column.name)}::VARCHAR" for column in flow.columns)
    found = session.sql(f"SELECT DISTINCT {cells} FROM t WHERE COLUMNS(*) IS NOT NULL LIMIT 2").fetchall()
    return hashlib.sha256(repr(found).encode()).hexdigest()[:16] if len(found) < 2 else ""


def compare(session: Session, asked: Compare) -> Overlap:
    flows = [*asked.old, asked.new]
    names = _show_alike(session, flows, asked.ignored)
    sides = [
        f"SELECT *, {int(number < len(asked.old))} AS is_old FROM alike{number}"
        for number in range(len(flows))
    ]
    session.sql(" UNION ALL ".join(sides)).create_view("sides")
    only_old, only_new = _unmatched(session, [f"c{number}" for number in range(len(names))])
    overlap = Overlap(shared=asked.new.rows - only_new, only_old=only_old, only_new=only_new)
    if not (only_old and only_new) or (overlap.shared and only_old != only_new):
        return overlap
    lost = {name: _unmatched(session, [f"c{number}"])[0] for number, name in enumerate(names)}
    types = {folded(column.name): column.type for column in asked.new.columns}
    differing = [name for name in names if lost[name]]
    kept = (f"c{number}" for number, name in enumerate(names) if not lost[name])
    counts = (session.sql(f"SELECT count(DISTINCT {each}) FROM sides WHERE is_old = 1") for each in kept)
    # With as many rows on each side, any column that isn't constant is a sign.
    least = 2 if only_old == only_new else max(only_old, 2)
    has_same_keys = any(each.fetchall()[0][0] >= least for each in counts)
    dates = (name for name in differing if types.get(name) is ColumnType.DATE)
    texts = (name for name in differing if types.get(name) is ColumnType.TEXT)
    return overlap.model_copy(
        update={
            "differing": differing if only_old == only_new else [],
            "looks_revalued": has_same_keys or all(types.get(name) in _TIMES for name in differing),
            "has_new_days": any(_has_only_new_values(session, names.index(name)) for name in dates),
            "has_new_label": any(_is_new_label(session, names.index(name)) for name in texts),
        }
    )


def _has_only_new_values(session: Session, column: int) -> bool:
    shared = f"SELECT c{column} FROM sides GROUP BY ALL HAVING count(DISTINCT is_old) = 2 LIMIT 1"
    return not session.sql(shared).fetchall()


def _is_new_label(session: Session, column: int) -> bool:
    [(values,)] = session.sql(f"SELECT count(DISTINCT c{column}) FROM sides WHERE is_old = 0").fetchall()
    return values == 1 and _has_only_new_values(session, column)


def subtract(session: Session, asked: Compare) -> Flow:
    """The new side's rows that the old lacks. Of rows that are alike, the old side accounts for the first."""
    names = _show_alike(session, [asked.new, *asked.old], asked.ignored)
    cells = [f"c{number}" for number in range(len(names))]
    nth = f"row_number() OVER (PARTITION BY {', '.join(cells) or 'true'} ORDER BY {ROW}) AS nth"
    new, old = (
        f"(SELECT *, {nth} FROM (SELECT *, row_number() OVER () - 1 AS {ROW} FROM alike{n}))" for n in (0, 1)
    )
    alike = " AND ".join(f"a.{each} IS NOT DISTINCT FROM b.{each}" for each in [*cells, "nth"])
    fresh = f"SELECT {ROW} FROM {new} a ANTI JOIN {old} b ON {alike}"
    numbered = f"(SELECT *, row_number() OVER () - 1 AS {ROW} FROM flow0)"
    return session.write(
        session.sql(f"SELECT * EXCLUDE ({ROW}) FROM {numbered} WHERE {ROW} IN ({fresh}) ORDER BY {ROW}")
    )


def _show_alike(session: Session, flows: Sequence[Flow], ignored: Collection[str]) -> list[str]:
    """Show each flow with the columns of all, as c0, c1 and so on. Types that don't mix are compared as text."""
    columns = [{folded(column.name): column for column in flow.columns} for flow in flows]
    names = list(dict.fromkeys(name for each in columns for name in each if name not in ignored))
    casts = {
        name: "" if are_of_one_family({each[name].type for each in columns if name in each}) else "::VARCHAR"
        for name in names
    }
    for number, (flow, own) in enumerate(zip(flows, columns, strict=True)):
        session.show(f"flow{number}", flow)
        cells = [
            f"{quoted(own[name].name) if name in own else 'NULL'}{casts[name]} AS c{position}"
            for position, name in enumerate(names)
        ]
        session.sql(f"SELECT {', '.join(cells) or 'NULL'} FROM flow{number}").create_view(f"alike{number}")
    return names


def _unmatched(session: Session, columns: Sequence[str]) -> tuple[int, int]:
    """The rows that only the old side has, and those that only the new has. A row that comes twice counts twice."""
    more = f"SELECT sum(2 * is_old - 1) AS more FROM sides GROUP BY {', '.join(columns) or '()'}"
    [(old, new)] = session.sql(
        f"SELECT sum(greatest(more, 0)), sum(greatest(-more, 0)) FROM ({more})"
    ).fetchall()
    return int(old or 0), int(new or 0)


def cut(session: Session, asked: Cut) -> Flow:
    """Only a file that a span starts or ends in is written again. The rows keep their order."""
    keys, first = [], 0
    for key in asked.flow.keys:
        size = pq.read_metadata(session.work.root / key).num_rows
        clipped = [(max(start - first, 0), min(start + rows - first, size)) for start, rows in asked.spans]
        inside = [(start, end) for start, end in clipped if start < end]
        covered, first = sum(end - start for start, end in inside), first + size
        if 0 < covered < size:
            session.show("part", asked.flow.model_copy(update={"keys": [key]}), numbered=True)
            within = " OR ".join(f"{ROW} BETWEEN {start} AND {end - 1}" for start, end in inside)
            rows = f"SELECT * EXCLUDE ({ROW}) FROM part WHERE ({within}) = {asked.keep} ORDER BY {ROW}"
            keys += session.write(session.sql(rows)).keys
        elif bool(covered) == asked.keep:
            keys.append(key)
    if not keys:
        session.show("none", asked.flow, empty=True)
        return session.write(session.sql("FROM none"))
    spanned = sum(rows for _, rows in asked.spans)
    return Flow(keys=keys, rows=spanned if asked.keep else first - spanned, columns=asked.flow.columns)
