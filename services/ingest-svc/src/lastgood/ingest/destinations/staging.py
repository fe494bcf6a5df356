"""The first half of a delivery: each table's rows go into a staging table, and nothing that anyone reads is touched.

Runs inside a child process.
"""

from contextlib import closing
from functools import partial

import polars as pl

from lastgood.api.connectors import DestinationKind, LoggedError, SystemKind, TableError
from lastgood.chassis.errors import Problem, raise_if_disk_full
from lastgood.chassis.words import counted
from lastgood.ingest.destinations import changed_rows, loading, marks, naming, trust_table
from lastgood.ingest.destinations.changed_rows import scan
from lastgood.ingest.destinations.connecting import connect, patiently
from lastgood.ingest.destinations.contract import Destination, Table
from lastgood.ingest.destinations.loading import CAUSE, MESSAGE
from lastgood.ingest.destinations.schemas import NO_ROWS, Delivery, Held, Kind, Layout, Rows, Shipment, Staged
from lastgood.ingest.syncing.plan import IS_CURRENT, VALID_FROM
from lastgood.ingest.syncing.reporting import columns_of, logged_for
from lastgood.ingest.systems.location import parse
from lastgood.reader.reasons import KEPT_ASIDE_CAP
from lastgood.reader.records.checks import key_text


def stage(delivery: Delivery) -> list[Staged]:
    """A table that can't be staged stops no other."""
    with closing(patiently(lambda: connect(delivery.target))) as destination:
        present, found = sweep(destination, delivery.prefix), []
        taken = [*delivery.taken, trust_table.name_in(destination)]
        for number, shipment in enumerate(delivery.shipments):
            layout = _layout(destination, shipment, taken)
            taken += [layout.table, layout.error_table]
            staging = staging_name(destination, delivery, str(number))
            staged = Staged(source_id=shipment.source_id, layout=layout, is_new=layout.table not in present)
            try:
                found.append(_staged(destination, delivery, shipment, staged, staging))
            except Problem as problem:
                raise_if_disk_full(problem)
                found.append(staged.model_copy(update={"error": TableError.model_validate(problem)}))
        return found


def sweep(destination: Destination, prefix: str) -> set[str]:
    """Drops the sender's staging tables, and returns the other tables.

    That also fences an attempt that lost its lease: with its staging table gone, it has nothing to switch.
    """
    present = patiently(destination.tables)
    left = {name for name in present if name.lower().startswith(prefix)}
    for name in left:
        patiently(partial(destination.drop, name))
    return present - left


def staging_name(destination: Destination, delivery: Delivery, suffix: str) -> str:
    return destination.table_names.allowed(f"{delivery.prefix}{delivery.id[-8:]}_{suffix}")


def table_of(layout: Layout) -> Table:
    return Table(layout.table, layout.columns, layout.identity, layout.retired)


def _layout(destination: Destination, shipment: Shipment, taken: list[str]) -> Layout:
    known = shipment.held.layout if shipment.held else None
    if known and shipment.rows == NO_ROWS:
        return known
    schema = scan(shipment.rows.parts).collect_schema() if shipment.rows else pl.Schema()
    names = naming.column_names(list(schema), destination.column_names, known.names if known else {})
    table = known.table if known else naming.name_there(shipment.wanted_name, destination.table_names, taken)
    # Where plain names go into upper case, the whole of this one must.
    errors = naming.ERROR_TABLE + (
        shipment.wanted_name if table.lower() == shipment.wanted_name.lower() else table
    )
    is_history = shipment.key and VALID_FROM in schema and IS_CURRENT in schema
    identity = dict.fromkeys([*shipment.key, VALID_FROM] if is_history else shipment.key)
    filled = [*known.columns, *known.retired] if known else []
    return Layout(
        table=table,
        error_table=known.error_table
        if known
        else naming.name_there(errors, destination.table_names, [*taken, table]),
        names=names,
        columns={
            names[column.name]: Kind(
                type=column.type,
                scale=getattr(type_, "scale", 0),
                zoned=bool(getattr(type_, "time_zone", None)),
            )
            for column, type_ in zip(columns_of(schema), schema.values(), strict=True)
        },
        identity=[names[each] for each in identity if each in schema],
        retired=sorted(set(filled) - {names[each] for each in schema}),
    )


def _staged(
    destination: Destination, delivery: Delivery, shipment: Shipment, staged: Staged, staging: str
) -> Staged:
    rows, held, layout = shipment.rows, shipment.held, staged.layout
    if rows is None or layout is None:
        return staged
    if not staged.is_new and not marks.is_ours(destination, layout.table, shipment.source_id, held):
        _require_free(destination, delivery, layout.table, shipment.source_id)
    last = None if staged.is_new else marks.last_delivery(destination, layout.table)
    if last in shipment.rivals and last not in shipment.deliveries:
        message = (
            f"Another destination or connector already delivers {layout.table} there. Remove it from one."
        )
        raise Problem("table_exists", message)
    if not delivery.takes_over:
        marks.require_known(last, shipment.deliveries, held.restored_at if held else None)
    staged = staged.model_copy(update={"follows": last, "wanted": changed_rows.count(rows)})
    there = None if staged.is_new else patiently(lambda: destination.count(layout.table))
    staged = staged.model_copy(update={"began_empty": not there or bool(held and held.began_empty)})
    _require_room(destination, layout)
    if there and held:
        _require_unfilled(destination, layout, held)
    content = held.content if held and there is not None else None
    if held and content and (there != held.rows or not _is_as_left(destination, held)):
        content, staged = None, staged.model_copy(update={"was_changed": held.stamp is not None})
    if content == rows.content and not (delivery.resends and there != staged.wanted):
        return staged.model_copy(update={"rows": there})
    base, is_alike = shipment.upserted_into, held is not None and held.layout.columns == layout.columns
    table, staged = table_of(layout), staged.model_copy(update={"staging": staging})
    if base and there is not None and is_alike and content == base.content:
        keys = changed_rows.changed_keys(base, rows, shipment.key)
        landed, refused = loading.load(destination, table, staging, _frames(rows, keys), layout.names)
        if patiently(lambda: destination.fits(table, staging)):
            # Rows that were refused earlier may or may not be among those that it replaces.
            most = staged.wanted - (0 if refused is None else refused.height)
            merge = {
                "key": [layout.names[each] for each in shipment.key],
                "removed": _stage_keys(destination, layout, staging, changed_rows.removed_keys(keys, rows)),
                "expected": (most - (changed_rows.count(base) - there), most),
            }
            return _judged(shipment, staged.model_copy(update=merge), landed, refused)
    return _judged(
        shipment, staged, *loading.load(destination, table, staging, _frames(rows, None), layout.names)
    )


def _is_as_left(destination: Destination, held: Held) -> bool:
    """A person may have edited it, a dump may have been restored, or a backup of ours may know of an older delivery."""
    return marks.has_columns(destination, held.layout) and held.stamp == patiently(
        lambda: destination.stamp(table_of(held.layout))
    )


def _stage_keys(destination: Destination, layout: Layout, staging: str, keys: pl.DataFrame) -> str | None:
    """A key that is refused here was refused with its row, so there is nothing to remove."""
    if keys.is_empty():
        return None
    name = destination.table_names.allowed(f"{staging}_removed")
    columns = {layout.names[each]: layout.columns[layout.names[each]] for each in keys.columns}
    loading.load(destination, Table(name, columns), name, lambda: [keys], layout.names)
    return name


def _require_free(destination: Destination, delivery: Delivery, name: str, table_id: str) -> None:
    """An empty table is taken over, unless the source's own application may be about to fill it."""
    if _is_the_source(delivery):
        raise Problem(
            "table_exists",
            f"The destination is the source's own database, and already has a table {name}. Choose another schema.",
        )
    if patiently(lambda: destination.count(name)):
        raise Problem(
            "table_exists",
            f"The destination already has a table {name}, with rows and without our mark. Choose another schema or "
            f"name. If its rows may be replaced, add this line to its comment: {marks.line_for(table_id)}",
        )


def _require_unfilled(destination: Destination, layout: Layout, held: Held) -> None:
    """A new column of ours may have the name of one that someone has added there."""
    new = layout.columns.keys() - {*held.layout.columns, *held.layout.retired}
    for name in patiently(lambda: destination.columns(layout.table)) if new else ():
        if name in new and patiently(partial(destination.count, layout.table, name)):
            raise Problem(
                "column_in_use",
                f"The table has a new column {name}, and the destination has values of its own in one of that name. "
                "Nothing was changed. Rename or empty the column there, and try again.",
            )


def _is_the_source(delivery: Delivery) -> bool:
    source, target = delivery.source, delivery.target
    if source is None or (source.kind, target.kind) != (SystemKind.POSTGRES, DestinationKind.POSTGRES):
        return False
    there = parse(SystemKind.POSTGRES, target.url)
    if (source.path, source.port or 5432) != (there.path, there.port or 5432):
        return False
    one, other = ({address for _, address in target.reach.servers(each)} for each in (source, there))
    return not one.isdisjoint(other)


def _require_room(destination: Destination, layout: Layout) -> None:
    if len(layout.columns) > destination.max_columns:
        message = f"It has {len(layout.columns):,} columns, and the destination takes at most {destination.max_columns:,}."
        raise Problem("over_limit", message)


def _frames(rows: Rows, keys: pl.DataFrame | None) -> loading.Frames:
    def of(part: pl.LazyFrame) -> pl.DataFrame:
        wanted = (
            part
            if keys is None
            else part.join(keys.lazy(), on=keys.columns, how="semi", maintain_order="left")
        )
        return wanted.collect()

    return lambda: (of(scan([path])) for path in rows.parts)


def _judged(shipment: Shipment, staged: Staged, landed: int, refused: pl.DataFrame | None) -> Staged:
    """A full load goes on without its refused records. An upsert doesn't, unless they were all refused before."""
    if refused is None:
        return staged
    base = shipment.upserted_into
    new = refused if base is None else changed_rows.among_the_new(refused, base)
    is_fatal = not landed if base is None else not new.is_empty()
    told = new if is_fatal or staged.key else refused
    changes = {"refused": told.height, "errors": _error_log(shipment, told)}
    if not is_fatal:
        return staged.model_copy(update=changes)
    what = f"{counted(new.height, 'record')} could not" if base else "None of its records could"
    error = TableError(
        code=new[CAUSE][0], message=f"{what} be delivered, so no row changed. {new[MESSAGE][0]}"
    )
    return staged.model_copy(update=changes | {"error": error, "staging": None})


def _error_log(shipment: Shipment, refused: pl.DataFrame) -> list[LoggedError]:
    first = refused.head(KEPT_ASIDE_CAP).with_columns(key_text(shipment.key).alias("\x1fkey"))
    stored: set[str] = set()
    if base := shipment.upserted_into:
        keys = scan(base.parts).select(key_text(shipment.key))
        stored = set(keys.filter(pl.col("key").is_in(first["\x1fkey"].implode())).collect()["key"])
    return [
        logged_for(shipment.name, key, cause, message, is_update=key in stored)
        for key, cause, message in first.select("\x1fkey", CAUSE, MESSAGE).iter_rows()
    ]
