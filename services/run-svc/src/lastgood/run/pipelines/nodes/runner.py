"""Runs one node on one flow, in a confined child process. Whole runs, replays and dry runs are all made of these."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from lastgood.api.pipelines import Fault
from lastgood.assets.context import Context
from lastgood.chassis.errors import Problem
from lastgood.chassis.processes.children import ChildDied, Children
from lastgood.chassis.processes.parsers import in_parser
from lastgood.reader.columns import Column
from lastgood.run.pipelines.definition import row_by_row, statements
from lastgood.run.pipelines.definition.ir import Branch, Ir, Join, Transform, Validate, node_of
from lastgood.run.pipelines.definition.topology import in_order
from lastgood.run.pipelines.flows import (
    Compare,
    Cut,
    Flow,
    Merge,
    Outlet,
    Overlap,
    Query,
    Sorted,
    Span,
    Split,
    Work,
)
from lastgood.run.pipelines.models import Batch
from lastgood.tables.files.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checked:
    passed: Flow
    by_rule: dict[str, int]
    failed: Batch | None


class Nodes:
    def __init__(self, context: Context, children: Children, ir: Ir, folder: Path, label: str = "") -> None:
        """`label` goes into the ids of the rows that it puts in quarantine."""
        self._context = context
        self._children = children
        self._store = Store.of(context)
        self._folder = folder
        self._label = label
        self._numbers = count()
        self._feeding_quarantines: set[str] | None = None
        self.ir = ir

    def new_folder(self) -> Path:
        return self._folder / str(next(self._numbers))

    async def missing_columns(self, sources: dict[str, list[Column]]) -> list[Fault]:
        """`sources` has the columns of each source node whose table has any."""
        found = await self._run("bind", (self.ir, sources), seconds=self._context.settings.query_seconds)
        return [Fault.model_validate(each) for each in found]

    async def transform(self, node: Transform, flow: Flow, *, must_add_up: bool = False) -> Flow:
        traces = flow.source and node.id in await self._traced()
        inputs = dict.fromkeys(statements.names_for(node.input), flow)
        asked = Query(
            node.sql,
            inputs,
            await in_parser(row_by_row.traced, node.sql) if traces else None,
            must_add_up,
            self._is_passing(node),
        )
        return Flow.model_validate(await self._run("query", asked, flow))

    async def join(self, node: Join, left: Flow, right: Flow) -> Flow:
        inputs = dict(zip(statements.sides(node), (left, right), strict=True))
        asked = Query(statements.join_sql(node), inputs, is_passing=self._is_passing(node))
        return Flow.model_validate(await self._run("query", asked, left, right))

    async def count_matched(self, node: Join, left: Flow, right: Flow) -> tuple[int, int]:
        """How many rows of each side have a partner on the other."""
        asked = Query(
            statements.matched_sql(node), dict(zip(statements.sides(node), (left, right), strict=True))
        )
        of_left, of_right = await self._run("first_row", asked, left, right)
        return of_left, of_right

    async def validate(self, node: Validate, flow: Flow, *, keep: bool) -> Checked:
        rules = statements.conditions_of(node)
        outlets = {"passed": Outlet((0,), node.id in await self._traced())}
        if keep and rules:
            outlets["failed"] = Outlet(tuple(range(1, len(rules) + 1)), True, tuple(rules))
        found = await self._split(node, flow, outlets)
        by_rule = {rule: rows for rule, rows in zip(rules, found.counts[1:], strict=True) if rows}
        if not (keep and by_rule):
            return Checked(found.flows["passed"], by_rule, None)
        batch = Batch(
            flow=found.flows["failed"],
            table=node.quarantine.table if node.quarantine else None,
            rules=rules,
            by_rule=by_rule,
            created_at=self._context.clock(),
            label=f"{self._label}{next(self._numbers)}",
        )
        return Checked(found.flows["passed"], by_rule, batch)

    async def branch(self, node: Branch, flow: Flow) -> dict[str, Flow]:
        """By the name that other nodes call each route. Which of them is traced is the same for all."""
        numbers, traced = [*range(1, len(node.outputs)), 0], node.id in await self._traced()
        outlets = {
            name: Outlet((number,), traced) for name, number in zip(node.outputs, numbers, strict=True)
        }
        return (await self._split(node, flow, outlets)).flows

    async def merge(
        self, old: Flow | None, new: Flow, key: list[str], written: list[Flow] | None = None
    ) -> Flow:
        if old is None and not key and not new.has_row_column:
            return new
        read = filter(None, [old, new, *(written or ())])
        return Flow.model_validate(await self._run("merge", Merge(old, new, key, written), *read))

    async def digest(self, flow: Flow) -> str:
        return str(await self._run("digest", flow, flow))

    async def compare(self, old: list[Flow], new: Flow, ignored: Collection[str] = ()) -> Overlap:
        return Overlap.model_validate(
            await self._run("compare", Compare(old, new, tuple(ignored)), *old, new)
        )

    async def subtract(self, old: Flow, new: Flow, ignored: Collection[str]) -> Flow:
        return Flow.model_validate(await self._run("subtract", Compare([old], new, tuple(ignored)), old, new))

    async def cut(self, flow: Flow, spans: list[Span], *, keep: bool = True) -> Flow:
        return Flow.model_validate(await self._run("cut", Cut(flow, spans, keep), flow))

    async def pick(self, flow: Flow, others: Sequence[Flow]) -> tuple[Flow, dict[str, int]]:
        picked = await self._run("pick", (flow, list(others)), flow, *others)
        return Flow.model_validate(picked["flow"]), picked["by_rule"]

    async def _split(self, node: Validate | Branch, flow: Flow, outlets: dict[str, Outlet]) -> Sorted:
        asked = Split(
            node_of(node.input), flow, statements.sorting_sql(node), statements.conditions_of(node), outlets
        )
        return Sorted.model_validate(await self._run("split", asked, flow))

    def _is_passing(self, node: Transform | Join) -> bool:
        return all(each.input != node.id for each in self.ir.targets)

    async def _traced(self) -> set[str]:
        """The nodes whose rows reach a quarantine row by row. Only theirs need to carry their numbers."""
        if self._feeding_quarantines is not None:
            return self._feeding_quarantines
        found: set[str] = set()
        for node in reversed(in_order(self.ir)):
            if (
                node.id in found
                and isinstance(node, Transform)
                and not await in_parser(row_by_row.traced, node.sql)
            ):
                found.discard(node.id)
            if (isinstance(node, Validate) and node.quarantine) or (
                node.id in found and not isinstance(node, Join)
            ):
                found.update(map(node_of, node.inputs))
        self._feeding_quarantines = found
        return found

    async def _run(self, task: str, asked: object, *read: Flow, seconds: float = 0) -> Any:
        settings = self._context.settings
        work = Work(
            self._store.root,
            self.new_folder(),
            settings.query_memory_mb,
            settings.max_file_bytes,
            settings.query_spill_mb,
        )
        await self._store.fetch({path: None for flow in read for path in work.paths(flow)})
        try:
            return await self._children.run(task, (work, asked), seconds=seconds or settings.step_seconds)
        except ChildDied as died:
            log.warning("A node's process ended: %s", died)
            raise Problem(
                "node_crashed", "its process ended early, which can mean that it needs more memory"
            ) from None
