"""Which side of a join brings the rows, and which only has them looked up in it."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from lastgood.run.pipelines.definition import row_by_row
from lastgood.run.pipelines.definition.ir import Ir, Join, Source, node_of
from lastgood.run.targets.models import StepRead
from lastgood.tables.sql.parsing import parse_query, tables_read

_ADDING_ROWS = (exp.Union, exp.Explode, exp.Unnest, exp.Pivot)


def main_sources(
    ir: Ir, node_id: str, rows: Mapping[str, int], matched: Mapping[str, tuple[int, int]]
) -> list[str]:
    """The source nodes whose rows a node's rows may stand for. `rows` has the size of each flow, and `matched`, for
    the joins where it was counted, how many rows of each side found a partner."""
    node = ir.by_id[node_id]
    if isinstance(node, Source):
        return [node.id]
    inputs = node.inputs
    if isinstance(node, Join):
        sizes = rows.get(node.left, 0), rows.get(node.right, 0)
        left, right = matched.get(node.id, sizes) if node.how == "inner" else sizes
        inputs = [inputs[side] for side in main_sides(node.how, left, right, rows.get(node.id, 0))]
    return [found for each in inputs for found in main_sources(ir, node_of(each), rows, matched)]


def needs_count(join: Join, rows: Mapping[str, int]) -> bool:
    """Whether its sides' matched rows would say more than their sizes."""
    sides = main_sides(join.how, rows[join.left], rows[join.right], rows[join.id])
    return len(sides) > 1 if join.how == "inner" else len(sides) == 1 and join.how in ("left", "right")


def goes_by_order(join: Join, matched: tuple[int, int] | None) -> bool:
    """Whether an outer join's second table is taken for a lookup table only for being second: none of its rows repeats."""
    first, second = (matched or (1, 1))[:: -1 if join.how == "right" else 1]
    return join.how in ("left", "right") and 0 < first <= second


def has_outer_join(sql: str) -> bool:
    return any(each.side for each in parse_query(sql).find_all(exp.Join))


def main_tables(sql: str, rows: Mapping[str, int], result_rows: int) -> list[str]:
    """The same for a view. `rows` has the size of each table that it reads, by its name in lower case."""
    query = parse_query(sql)
    ctes = {each.alias.lower(): each.this for each in query.find_all(exp.CTE)}
    is_resized = row_by_row.obstacle(sql) == "an aggregate" or query.find(*_ADDING_ROWS)
    joined = -1 if is_resized else result_rows

    def size(names: list[str]) -> int:
        return max((rows.get(each, 0) for each in names), default=0)

    def main(node: exp.Expr, entered: frozenset[str]) -> list[str]:
        if isinstance(node, exp.SetOperation):
            return main(node.this, entered) + main(node.expression, entered)
        if isinstance(node, exp.Select):
            found = main(node.args["from_"].this, entered) if node.args.get("from_") else []
        elif isinstance(node, exp.Subquery):
            found = main(node.this, entered)
        elif isinstance(node, exp.Table) and (name := node.name.lower()) in ctes.keys() - entered:
            found = main(ctes[name], entered | {name})
        elif isinstance(node, exp.Table):
            name = ".".join(part.name for part in node.parts).lower()
            found = [name] if name in rows else []
        else:
            found = [each.lower() for each in tables_read(node)]
        for join in node.args.get("joins") or ():
            sides = found, main(join.this, entered)
            how = join.side.lower() or ("semi" if join.kind in ("SEMI", "ANTI") else "inner")
            if all(sides):
                kept = main_sides(how, size(sides[0]), size(sides[1]), joined)
                found = [each for side in kept for each in sides[side]]
            else:
                found = [*sides[0], *sides[1]]
        return found

    return [each for each in main(query, frozenset()) if each in rows]


def main_inputs(steps: Sequence[StepRead], rows: Mapping[str, int]) -> list[str]:
    """The same for the last of a project's steps. `rows` has the size of each table that they read, by its id."""
    done: dict[str, tuple[list[str], int]] = {}
    for step in steps:
        read = {name.lower(): ([each], rows.get(each, 0)) for name, each in step.tables.items()}
        read |= {name.lower(): done[each] for name, each in step.after.items()}
        sizes = {name: size for name, (_, size) in read.items()}
        names = main_tables(step.sql, sizes, step.rows) if step.sql else read
        done[step.name] = list(dict.fromkeys(each for name in names for each in read[name][0])), step.rows
    return done[steps[-1].name][0]


def main_sides(how: str, left: int, right: int, joined: int) -> list[int]:
    """Both, unless one is known to be only looked up: an inner join repeats its rows and not the other's, or an
    outer join keeps each of the other's once. The order of an inner join's sides says nothing."""
    known = {
        "inner": (right < joined <= left, left < joined <= right),
        "left": (joined <= left, False),
        "right": (False, joined <= right),
        "full": (False, False),
    }.get(how, (True, False))
    return [known.index(True)] if any(known) else [0, 1]
