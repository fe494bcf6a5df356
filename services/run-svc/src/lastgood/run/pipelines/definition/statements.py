"""The SQL that each node runs. The preview and the run both take it from here."""

from lastgood.api.pipelines import Statement
from lastgood.reader.columns import quoted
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


def names_for(reference: str) -> list[str]:
    """What a transform's SQL may call its input: the node's id, or a branch's route's."""
    return list({name.lower(): name for name in reference.split(".")}.values())


def sides(node: Join) -> tuple[str, str]:
    left, right = map(node_of, node.inputs)
    return ("left", "right") if left == right else (left, right)


def join_sql(node: Join) -> str:
    left, right = map(quoted, sides(node))
    return f"SELECT *\nFROM {left}\n{node.how.upper()} JOIN {right} {_on(node)}"


def matched_sql(node: Join) -> str:
    left, right = map(quoted, sides(node))
    counts = (
        f"(SELECT count(*) FROM {a} SEMI JOIN {b} {_on(node)})" for a, b in ((left, right), (right, left))
    )
    return f"SELECT {', '.join(counts)}"


def _on(node: Join) -> str:
    return f"ON ({node.on}\n)" if isinstance(node.on, str) else f"USING ({', '.join(map(quoted, node.on))})"


def conditions_of(node: Validate | Branch) -> dict[str, str]:
    if isinstance(node, Validate):
        return {rule.id: rule.check for rule in node.rules}
    return {route.id: route.when for route in node.routes}


def sorting_sql(node: Validate | Branch) -> str:
    """A number for each row: that of the first rule that it fails or route that it takes, or else 0."""
    # With TRY, a value that a rule can't even be worked out for fails that rule, and not the run.
    test = "TRY({}) IS NOT TRUE" if isinstance(node, Validate) else "({})"
    cases = [
        f"  WHEN {test.format(_closed(condition))} THEN {number}  -- {name}\n"
        for number, (name, condition) in enumerate(conditions_of(node).items(), 1)
    ]
    number = f"CASE\n{''.join(cases)}  ELSE 0\nEND" if cases else "0"
    return f"SELECT {number}::UTINYINT\nFROM {quoted(node_of(node.input))}"


def statements_of(ir: Ir) -> list[Statement]:
    return [Statement(node_id=node.id, kind=node.kind, sql=_explained(node)) for node in in_order(ir)]


def _closed(condition: str) -> str:
    return f"{condition}\n" if "--" in condition else condition


def _explained(node: Node) -> str:
    match node:
        case Source():
            return f"SELECT * FROM {quoted(node.table)}"
        case Transform():
            return node.sql
        case Join():
            return join_sql(node)
        case Validate():
            fate = f"go to {node.quarantine.table}" if node.quarantine else "fail the run"
            return f"-- Rows numbered 0 go on. The others {fate}.\n{sorting_sql(node)}"
        case Branch():
            return f"-- Each row takes the route of its number, and 0 is {node.outputs[-1]}.\n{sorting_sql(node)}"
        case Target():
            does = {
                "replace": "replace",
                "append": "are added to",
                "upsert": "are added to, or replace by key in,",
            }
            return (
                f"-- These rows {does[node.mode]} {node.table}.\nSELECT * FROM {quoted(node_of(node.input))}"
            )
