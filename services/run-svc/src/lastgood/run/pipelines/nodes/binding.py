"""Finds the columns that a pipeline names and its tables lack, by reading no row. Runs inside a child process."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import duckdb

from lastgood.api.pipelines import Fault
from lastgood.reader.columns import Column, ColumnType, quoted
from lastgood.run.pipelines.definition import statements
from lastgood.run.pipelines.definition.checking import fault_at
from lastgood.run.pipelines.definition.ir import (
    Branch,
    Ir,
    Join,
    Node,
    Source,
    Target,
    Transform,
    Validate,
    node_of,
)
from lastgood.run.pipelines.definition.topology import in_order
from lastgood.run.pipelines.nodes.session import Session
from lastgood.tables.sql import stored_types
from lastgood.tables.sql.confined import without_ending
from lastgood.tables.sql.failures import missing_column

_SQL_TYPES = {ColumnType.INTEGER: "BIGINT", ColumnType.FLOAT: "DOUBLE"}


def faults_in(session: Session, ir: Ir, sources: Mapping[str, Sequence[Column]]) -> Iterator[Fault]:
    """Nothing is said of a node whose input's columns aren't known, or of any other error, which only rows can settle."""
    outputs: dict[str, str] = {}
    tables = (f"nodes.t{number}" for number in count())
    session.sql("CREATE SCHEMA nodes")
    for node in in_order(ir):
        if not all(each in outputs for each in node.inputs):
            continue
        given = [outputs[each] for each in node.inputs]
        for name, table in _names(node, given).items():
            session.sql(f"CREATE OR REPLACE TEMP VIEW {quoted(name)} AS FROM {table}")
        for field, sql in _queries(node, sources).items():
            try:
                rows = stored_types.storable(session.sql(without_ending(sql)))[0]
                # A pivot's columns come from its rows.
                if isinstance(node, Source | Transform | Join) and "pivot" not in sql.lower():
                    rows.limit(0).create(table := next(tables))
                    outputs[node.id] = table
            except duckdb.Error as error:
                if column := missing_column(str(error)):
                    yield fault_at(
                        ir, node, field, f"It uses the column {column}, which its input doesn't have."
                    )
        if isinstance(node, Validate | Branch):
            outputs |= dict.fromkeys(node.outputs, given[0])


def _names(node: Node, given: Sequence[str]) -> dict[str, str]:
    if isinstance(node, Join):
        return dict(zip(statements.sides(node), given, strict=True))
    return {} if isinstance(node, Source) else dict.fromkeys(statements.names_for(node.input), given[0])


def _queries(node: Node, sources: Mapping[str, Sequence[Column]]) -> dict[str, str]:
    """By the node's field that each comes from."""
    match node:
        case Source():
            cells = [
                f"NULL::{_SQL_TYPES.get(each.type, each.type)} AS {quoted(each.name)}"
                for each in sources.get(node.id, ())
            ]
            return {"table": f"SELECT {', '.join(cells)}"} if cells else {}
        case Transform():
            return {"sql": node.sql}
        case Join():
            return {"on": statements.join_sql(node)}
        case Validate():
            used = {f"rules/{number}/check": each.check for number, each in enumerate(node.rules)}
        case Branch():
            used = {f"routes/{number}/when": each.when for number, each in enumerate(node.routes)}
        case Target():
            used = {f"key/{number}": quoted(name) for number, name in enumerate(node.key_columns)}
    return {field: f"SELECT ({each}\n) FROM {quoted(node_of(node.input))}" for field, each in used.items()}
