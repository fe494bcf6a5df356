"""What the pipelines' child processes do."""

from collections.abc import Callable
from typing import Any

import duckdb

from lastgood.chassis.errors import Problem
from lastgood.reader.columns import Column
from lastgood.run.pipelines.definition.ir import Ir
from lastgood.run.pipelines.flows import ROW, RULE, Compare, Cut, Flow, Merge, Query, Split, Work
from lastgood.run.pipelines.nodes import binding, comparing, merging, splitting
from lastgood.run.pipelines.nodes.session import Session, opened
from lastgood.tables.sql.confined import without_ending

Progress = Callable[..., None]


def query(argument: tuple[Work, Query], progress: Progress) -> dict[str, Any]:
    work, asked = argument
    with opened(work) as session:
        if asked.must_add_up:
            _require_nothing_from_nothing(session, asked)
        flow = _traced(session, asked) if asked.traced_sql else None
        if flow is None:
            for name, each in asked.inputs.items():
                session.show(name, each)
            flow = session.write(session.sql(without_ending(asked.sql)), plain=asked.is_passing)
    return flow.model_dump(mode="json")


def bind(
    argument: tuple[Work, tuple[Ir, dict[str, list[Column]]]], progress: Progress
) -> list[dict[str, Any]]:
    with opened(argument[0]) as session:
        return [each.model_dump(mode="json") for each in binding.faults_in(session, *argument[1])]


def first_row(argument: tuple[Work, Query], progress: Progress) -> list[Any]:
    work, asked = argument
    with opened(work) as session:
        for name, each in asked.inputs.items():
            session.show(name, each)
        return list(session.sql(without_ending(asked.sql)).fetchall()[0])


def split(argument: tuple[Work, Split], progress: Progress) -> dict[str, Any]:
    with opened(argument[0]) as session:
        return splitting.split(session, argument[1]).model_dump(mode="json")


def merge(argument: tuple[Work, Merge], progress: Progress) -> dict[str, Any]:
    with opened(argument[0]) as session:
        return merging.merge(session, argument[1]).model_dump(mode="json")


def digest(argument: tuple[Work, Flow], progress: Progress) -> str:
    with opened(argument[0]) as session:
        return comparing.digest(session, argument[1])


def compare(argument: tuple[Work, Compare], progress: Progress) -> dict[str, Any]:
    with opened(argument[0]) as session:
        return comparing.compare(session, argument[1]).model_dump(mode="json")


def subtract(argument: tuple[Work, Compare], progress: Progress) -> dict[str, Any]:
    with opened(argument[0]) as session:
        return comparing.subtract(session, argument[1]).model_dump(mode="json")


def cut(argument: tuple[Work, Cut], progress: Progress) -> dict[str, Any]:
    with opened(argument[0]) as session:
        return comparing.cut(session, argument[1]).model_dump(mode="json")


def pick(argument: tuple[Work, tuple[Flow, list[Flow]]], progress: Progress) -> dict[str, Any]:
    """The rows of a flow that have the numbers of the others' rows. If they are in quarantine, with their counts by rule."""
    work, (flow, others) = argument
    with opened(work) as session:
        for position, each in enumerate(others):
            session.show(f"other{position}", each, numbered=True)
        numbers = " UNION ALL ".join(f"SELECT {ROW} FROM other{position}" for position in range(len(others)))
        session.show("t", flow, numbered=True)
        rows = session.sql(f"FROM t WHERE {ROW} IN ({numbers}) ORDER BY {ROW}")
        counts = rows.aggregate(f"{RULE}, count(*)").fetchall() if RULE in rows.columns else []
        return {"flow": session.write(rows, flow.source).model_dump(mode="json"), "by_rule": dict(counts)}


def _traced(session: Session, asked: Query) -> Flow | None:
    """None if DuckDB shows that it isn't row by row after all, as with an aggregate that sqlglot doesn't know."""
    for name, each in asked.inputs.items():
        session.show(name, each, numbered=True)
    try:
        rows = session.sql(without_ending(asked.traced_sql or ""))
    except (duckdb.BinderException, duckdb.ParserException):
        return None
    own = [f"#{position}" for position, name in enumerate(rows.columns, 1) if not name.startswith(ROW)]
    if ROW not in rows.columns or not own:
        return None
    source = next(iter(asked.inputs.values())).source
    flow = session.write(
        rows.project(", ".join([*own, f"#{rows.columns.index(ROW) + 1}"])), source, plain=asked.is_passing
    )
    return flow if session.has_each_row_once(flow) else flow.model_copy(update={"source": None})


def _require_nothing_from_nothing(session: Session, asked: Query) -> None:
    for name, each in asked.inputs.items():
        session.show(name, each, empty=True)
    if session.sql(without_ending(asked.sql)).limit(1).fetchall():
        raise Problem(
            "replay_would_be_wrong",
            "it has an aggregate, or makes rows of its own, which a replay would repeat",
        )
