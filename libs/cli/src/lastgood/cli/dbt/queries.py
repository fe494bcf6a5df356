"""Puts our tables' names into compiled SQL. The rest stays as written, with its comments and strings."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp

from lastgood.chassis.errors import Problem
from lastgood.cli.dbt import spines
from lastgood.cli.dbt.files import file_reads, is_file_read
from lastgood.cli.dbt.project import LeftOut, Node, Project, Relation
from lastgood.reader.columns import folded, free_name, quoted
from lastgood.tables.sql.confined import without_ending
from lastgood.tables.sql.parsing import parse_query, stored_tables

_Edit = tuple[int, int, str]


@dataclass(frozen=True)
class Query:
    sql: str
    reads: tuple[Relation, ...]


def query_of(
    node: Node, project: Project, names: Mapping[Relation, str], casts: Mapping[Relation, str]
) -> Query:
    """`casts` has what to select from a table, where that isn't `*`."""
    sql = spines.counting(_with_files_named(node.compiled_code or "", project), project.manifest)
    sql = _as_materialized(node, without_ending(sql))
    try:
        return _renamed(sql, parse_query(sql), node.relation[0], names, casts)
    except Problem as problem:
        raise LeftOut(problem.message) from None


def _as_materialized(model: Node, sql: str) -> str:
    if model.written_file:
        # Parquet has no HUGEINT, which is what a sum of integers is.
        return f"select replace_type(columns(*), null::hugeint, null::double)\nfrom (\n{sql.strip()}\n)"
    if not model.config.contract.get("enforced") or model.config.materialized == "view":
        return sql
    # dbt makes the table from the contract's columns, and then inserts the rows.
    cells = (f"cast({quoted(c.name)} as {c.data_type}) as {quoted(c.name)}" for c in model.columns.values())
    return f"select {', '.join(cells)}\nfrom (\n{sql.strip()}\n)"


def _with_files_named(sql: str, project: Project) -> str:
    names = {
        location: ".".join(map(quoted, (each.database or "", each.schema_name, each.table)))
        for location, each in project.located.items()
    }
    for location, name in names.items():
        if not is_file_read(location):
            for found in reversed([*re.finditer(rf"(?i:\b(?:from|join))\s+({re.escape(location)})", sql)]):
                sql = sql[: found.start(1)] + name + sql[found.end() :]
    for read in reversed([*file_reads(sql)]):
        sql = sql[: read.start] + names.get(sql[read], sql[read]) + sql[read.stop :]
    return sql


def _renamed(
    sql: str, tree: exp.Expr, database: str, names: Mapping[Relation, str], casts: Mapping[Relation, str]
) -> Query:
    mentions = [(table, _relation(table, database, names)) for table in stored_tables(tree)]
    indirect = sorted(
        {each for table, each in mentions if each in casts or _is_hidden(names[each], table, tree)}
    )
    words = [each.name for each in tree.find_all(exp.Identifier)]
    called = {relation: names[relation] for _, relation in mentions}
    for relation in indirect:
        called[relation] = free_name(f"{names[relation]}_table", [*words, *called.values()])
    # `orders.id` must go on meaning the table that was called so.
    prefixes = {folded(each.parts[0].name) for each in tree.find_all(exp.Column)}
    aliases = {each: each[2] for each, name in called.items() if each[2] in prefixes - {folded(name)}}
    edits = [
        (*_span(table.parts), _mention(called[relation], None if table.alias else aliases.get(relation)))
        for table, relation in mentions
    ]
    edits += _qualifiers(tree, called | aliases)
    for start, end, text in sorted(set(edits), reverse=True):
        sql = sql[:start] + text + sql[end:]
    if indirect:
        tables = [
            f"{quoted(called[each])} as (select {casts.get(each, '*')} from {quoted(names[each])})"
            for each in indirect
        ]
        sql = f"with {', '.join(tables)}\n\nselect * from (\n{sql.strip()}\n)"
    return Query(sql.strip(), tuple(called))


def _relation(table: exp.Table, database: str, names: Mapping[Relation, str]) -> Relation:
    relation = folded(table.catalog) or database, folded(table.db) or "main", folded(table.name)
    if relation not in names:
        written = ".".join(part.name for part in table.parts)
        raise LeftOut(f"It reads {written}, which the project doesn't declare. Make that a source.")
    return relation


def _is_hidden(name: str, table: exp.Table, tree: exp.Expr) -> bool:
    """Without its schema, the name could mean a CTE. Inside that CTE it doesn't, unless the CTE is recursive."""
    around = table.find_ancestor(exp.CTE)
    return any(
        cte is not around or bool(cte.parent and cte.parent.args.get("recursive"))
        for cte in tree.find_all(exp.CTE)
        if folded(cte.alias) == folded(name)
    )


def _mention(name: str, alias: str | None) -> str:
    return f"{quoted(name)} as {quoted(alias)}" if alias else quoted(name)


def _qualifiers(tree: exp.Expr, called: Mapping[Relation, str]) -> Iterator[_Edit]:
    """As in `shop.main.orders.id` and `main.orders.id`."""
    aliases = {
        folded(each.name) for each in tree.find_all(exp.TableAlias) if not isinstance(each.parent, exp.CTE)
    }
    for column in tree.find_all(exp.Column):
        parts = column.parts[:-1]
        for relation, name in called.items():
            for written in (relation, relation[1:]):
                if tuple(folded(each.name) for each in parts[: len(written)]) != written:
                    continue
                if folded(name) in aliases:
                    raise LeftOut(f"In it, {name} would be both a table and an alias. Change the alias.")
                yield *_span(parts[: len(written)]), quoted(name)


def _span(parts: list[exp.Expr] | list[exp.Identifier]) -> tuple[int, int]:
    return parts[0].meta["start"], parts[-1].meta["end"] + 1
