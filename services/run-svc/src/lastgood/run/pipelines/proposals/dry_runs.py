"""Tries a proposed IR on the failed rows and on today's tables, in a folder that is then removed."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from lastgood.api.pipelines import DryRun, NodeRun
from lastgood.assets.context import Context
from lastgood.chassis.errors import Problem, Unavailable
from lastgood.chassis.processes.children import Children
from lastgood.run.pipelines.definition.ir import Ir, Validate
from lastgood.run.pipelines.definition.topology import in_order
from lastgood.run.pipelines.models import Definition
from lastgood.run.pipelines.nodes.runner import Nodes
from lastgood.run.pipelines.proposals.loosening import with_old_rules
from lastgood.run.pipelines.quarantine.replay import retry
from lastgood.run.pipelines.quarantine.replays import Replays
from lastgood.run.pipelines.run_records import StoredRun
from lastgood.run.pipelines.running.reading import Reading
from lastgood.run.pipelines.running.tally import NodeFailed, Tally
from lastgood.run.pipelines.running.whole_run import WholeRun
from lastgood.tables.derived.lifecycle import Opened

_RULES_FAIL_THE_RUN = ("rules_failed", "too_many_failed")


@dataclass(frozen=True)
class Whole:
    nodes: list[NodeRun]
    failure: NodeFailed | None

    @property
    def is_broken(self) -> bool:
        return self.failure is not None and self.failure.problem.code not in _RULES_FAIL_THE_RUN

    @property
    def rows_failed(self) -> int:
        return sum(each.rows_failed for each in self.nodes)


class Trial:
    def __init__(
        self,
        context: Context,
        children: Children,
        reading: Reading,
        replays: Replays,
        opened: Opened,
        run: StoredRun | None,
        folder: Path,
    ) -> None:
        self._context = context
        self._children = children
        self._reading = reading
        self._opened = opened
        self._definition = Definition.model_validate(opened.row.definition)
        self._replays = replays
        self._run = run
        self._record = run.record if run else None
        self._folders = (folder / str(number) for number in count())

    async def whole(self, ir: Ir) -> Whole:
        targets, folder = self._targets_of(ir), next(self._folders)
        fixed = await self._reading.fix(self._opened.access.asset, ir, self._opened.inputs, targets, folder)
        tally, failure = Tally(in_order(ir), lambda *_: None), None
        try:
            await WholeRun(
                Nodes(self._context, self._children, ir, folder), tally, fixed.tables, fixed.before
            ).run()
        except NodeFailed as failed:
            failure = failed
        return Whole(list(tally.nodes.values()), failure)

    async def on_failed_rows(self, ir: Ir, whole: Whole) -> DryRun:
        """Raises NodeFailed. Rows that waited at a node which is gone have nothing left to fail."""
        counts = dict.fromkeys(("rows", "passed", "still_failing", "left_out"), 0)
        nodes = Nodes(self._context, self._children, ir, next(self._folders))
        for node_id in self._record.waiting if self._record else ():
            assert self._record
            node, rows = ir.by_id.get(node_id), self._record.quarantined_at(node_id)
            found = {"rows": rows, "passed": rows}
            if isinstance(node, Validate):
                try:
                    found = dict(
                        (await retry(nodes, self._opened.inputs, self._record, node)).summary(node_id, rows)
                    )
                except Unavailable:
                    raise
                except Problem as problem:
                    raise NodeFailed(node_id, problem) from None
            counts = {name: so_far + found.get(name, 0) for name, so_far in counts.items()}
        return DryRun(**counts, nodes=whole.nodes)

    async def replay_refusal(self, ir: Ir) -> str | None:
        """Rows that pass their rules may still not fit the target, as when the IR gives a column another type."""
        if not (self._run and self._run.record.waiting):
            return None
        proposed = Definition.model_validate(
            dict(self._definition) | {"document": ir.document, "targets": self._targets_of(ir)}
        )
        return await self._replays.rehearse(self._run, proposed, self._opened.inputs, next(self._folders))

    def _targets_of(self, ir: Ir) -> dict[str, str]:
        tables = {each.table: self._definition.targets[each.id] for each in self._definition.ir.targets}
        return {each.id: tables[each.table] for each in ir.targets}

    async def mends_something(self, ir: Ir) -> bool:
        """Whether it would help if the rules stayed as they are. A change beside the rules may be only for show."""
        old = self._definition.ir
        strict = with_old_rules(old, ir)
        if strict.by_id == old.by_id:
            return False
        before, after = await self.whole(old), await self.whole(strict)
        if before.is_broken or after.is_broken:
            return not after.is_broken
        checks = {each.id for each in old.nodes if isinstance(each, Validate)} & strict.by_id.keys()
        passed = [
            sum(each.rows_out or 0 for each in whole.nodes if each.id in checks) for whole in (before, after)
        ]
        with suppress(NodeFailed):
            if checks >= set(self._record.waiting if self._record else ()):
                return passed[1] > passed[0] or (await self.on_failed_rows(strict, after)).passed > 0
        return False
