"""Reads an IR, and finds what is wrong with it before anything runs. Each fault names its node."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError
from typing import Any

from pydantic import ValidationError

from lastgood.api.pipelines import Fault
from lastgood.chassis.errors import Problem
from lastgood.run.pipelines.definition.ir import (
    OTHERWISE,
    Branch,
    Ir,
    Join,
    Node,
    Target,
    Transform,
    Validate,
    node_of,
)
from lastgood.run.pipelines.definition.statements import names_for
from lastgood.run.pipelines.definition.topology import in_order
from lastgood.tables.sql.parsing import condition_columns, query_tables

FAULTS_SHOWN = 20

_Found = Iterator[tuple[str, str]]
"""Faults within a node: the rest of the JSON Pointer, and the message."""


class InvalidIr(Problem):
    def __init__(self, faults: Sequence[Fault], code: str = "invalid_ir", status: int = 422) -> None:
        self.faults = list(faults[:FAULTS_SHOWN])
        said = (
            f"Node {each.node_id}: {each.message}" if each.node_id else each.message for each in faults[:5]
        )
        super().__init__(code, " ".join(said), status=status)


def fault_at(ir: Ir, node: Node, field: str, message: str) -> Fault:
    position = next(position for position, each in enumerate(ir.nodes) if each is node)
    return Fault(node_id=node.id, path=f"/nodes/{position}/{field}", message=message)


def read_ir(document: Any) -> Ir:
    try:
        ir = Ir.model_validate(document)
    except ValidationError as error:
        raise InvalidIr([_misshapen(document, each) for each in error.errors()]) from None
    faults = [fault_at(ir, node, *found) for node in ir.nodes for found in _faults_of(ir, node)]
    if faults := faults or _cycle(ir):
        raise InvalidIr(faults)
    return ir


def _misshapen(document: Any, error: Any) -> Fault:
    place, node_id = list(error["loc"]), None
    if len(place) > 1 and place[0] == "nodes":
        node = document["nodes"][place[1]]
        named = node.get("id") if isinstance(node, dict) else None
        node_id = _printable(named[:64]) if isinstance(named, str) and named else f"number {place[1] + 1}"
        del place[2:3]  # Pydantic puts the node's kind here.
    field = ".".join(map(str, place[2:] if node_id else place))
    message = error["msg"].removeprefix("Value error, ").rstrip(".")
    return Fault(
        node_id=node_id,
        path=_printable("".join(f"/{part}" for part in place)),
        message=_printable(f"{field}: {message}." if field else f"{message[0].upper()}{message[1:]}."),
    )


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in text[:500])


def _faults_of(ir: Ir, node: Node) -> _Found:
    earlier = ir.nodes[: next(position for position, each in enumerate(ir.nodes) if each is node)]
    if any(each.id.lower() == node.id.lower() for each in earlier):
        yield "id", "Another node has this id."
    yield from _unknown_inputs(ir, node)
    match node:
        case Transform():
            yield from _bad_query(node)
        case Validate():
            yield from _bad_conditions(
                "rules", "check", "rule", [(each.id, each.check) for each in node.rules]
            )
        case Branch():
            yield from _bad_conditions(
                "routes", "when", "route", [(each.id, each.when) for each in node.routes]
            )
            if any(each.id == OTHERWISE for each in node.routes):
                yield "routes", f"The route {OTHERWISE} is there already, for the rows that no other takes."
        case Join(on=str() as condition) if cause := _not_a_condition(condition):
            yield "on", f"`on` {cause}"
        case Target() if any(
            isinstance(each, Target) and each.table.lower() == node.table.lower() for each in earlier
        ):
            yield "table", f"Another target writes {node.table}."


def _unknown_inputs(ir: Ir, node: Node) -> _Found:
    for field, reference in zip(
        ("left", "right") if isinstance(node, Join) else ("input",), node.inputs, strict=False
    ):
        other = ir.by_id.get(node_of(reference))
        if other is None:
            yield field, f"Its input {_printable(reference)} is not a node."
        elif reference not in other.outputs:
            choices = f"Use {' or '.join(other.outputs)}." if other.outputs else "A target has no output."
            yield field, f"It can't read {_printable(reference)}. {choices}"


def _bad_query(node: Transform) -> _Found:
    try:
        read = query_tables(node.sql)
    except Problem as problem:
        yield "sql", problem.message
        return
    names = names_for(node.input)
    if others := [name for name in read if name.lower() not in map(str.lower, names)]:
        yield "sql", f"Its SQL reads {others[0]}, and can read only its input, as {names[0]}."


def _bad_conditions(many: str, field: str, noun: str, conditions: Sequence[tuple[str, str]]) -> _Found:
    for position, (name, condition) in enumerate(conditions):
        if name in dict(conditions[:position]):
            yield f"{many}/{position}/id", f"Two {many} have the id {name}."
        if cause := _not_a_condition(condition):
            yield f"{many}/{position}/{field}", f"The {noun} {name} {cause}"


def _not_a_condition(condition: str) -> str | None:
    try:
        condition_columns(condition)
    except Problem as problem:
        if problem.code == "invalid_sql":
            return f"doesn't parse. {problem.message}"
        return "must be one condition on a row's own columns, with no subquery, aggregate or window."
    return None


def _cycle(ir: Ir) -> list[Fault]:
    try:
        in_order(ir)
    except CycleError as error:
        cycle = error.args[1]
        node = ir.by_id[cycle[0]]
        field = "left" if isinstance(node, Join) else "input"
        return [fault_at(ir, node, field, f"These nodes make a cycle: {' → '.join(cycle)}.")]
    return []
