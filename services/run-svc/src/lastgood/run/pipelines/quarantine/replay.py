"""Takes one run's quarantined rows through the present IR. It writes new files, and publishes nothing.

Every node below a quarantine adds up (see replay_rules), so each lot of rows can go through it on its own.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise, product

from lastgood.api.pipelines import Replayed
from lastgood.chassis.errors import Problem
from lastgood.chassis.processes.parsers import in_parser
from lastgood.run.pipelines.definition.ir import Branch, Join, Node, Target, Transform, Validate
from lastgood.run.pipelines.definition.topology import below, in_order
from lastgood.run.pipelines.flows import Flow
from lastgood.run.pipelines.models import Batch, RunRecord
from lastgood.run.pipelines.nodes.runner import Nodes
from lastgood.run.pipelines.quarantine.consistency import Consistency
from lastgood.run.pipelines.quarantine.replay_rules import owed_at, start_for, tables_below
from lastgood.run.pipelines.running.causes import require_few_enough
from lastgood.run.pipelines.running.tally import Tally


@dataclass
class Retried:
    """What became of the rows that waited at one node."""

    passed: list[Flow] = field(default_factory=list)
    staying: list[Batch] = field(default_factory=list)
    why_not_from_source: str = ""

    def summary(self, node_id: str, rows: int) -> Replayed:
        passed, staying = sum(each.rows for each in self.passed), sum(each.flow.rows for each in self.staying)
        message = "They started from their source rows, so any fix upstream applied."
        if self.why_not_from_source:
            message = f"They started from {node_id}, because {self.why_not_from_source}, so no fix upstream applied."
        return Replayed(
            node_id=node_id,
            started_from="node" if self.why_not_from_source else "source",
            message=message,
            rows=rows,
            passed=passed,
            still_failing=staying,
            left_out=rows - passed - staying,
        )


async def retry(nodes: Nodes, inputs: Mapping[str, str], record: RunRecord, node: Validate) -> Retried:
    """Check the rows that wait at a node again, from as far up as they can be traced."""
    retried = Retried()
    for batch in record.quarantine[node.id]:
        start, flow = await in_parser(start_for, nodes.ir, inputs, record, node.id, batch), batch.flow
        if start.path and (again := await _from_source(nodes, record, start.path, batch)):
            flow, held_back = again
            retried.staying += held_back
        else:
            retried.why_not_from_source = start.why_not or "the path to it isn't row by row"
        checked = await nodes.validate(node, flow, keep=True)
        retried.passed.append(checked.passed)
        retried.staying += (
            [checked.failed.model_copy(update={"table": batch.table, "owed_to": batch.owed_to})]
            if checked.failed
            else []
        )
    return retried


async def _from_source(
    nodes: Nodes, record: RunRecord, path: list[Node], batch: Batch
) -> tuple[Flow, list[Batch]] | None:
    """The rows as they now reach the node, and those that a rule or a route on the way turns aside.

    Those stay where they were. Moved up, a later replay would also send them to nodes that have had them already.
    """
    whole = record.sources[batch.flow.source or ""].flow
    assert whole
    flow, turned_aside = (await nodes.pick(whole, [batch.flow]))[0], list[Flow]()
    for node, following in pairwise(path[1:]):
        if isinstance(node, Transform):
            flow = await nodes.transform(node, flow)
        elif isinstance(node, Validate):
            checked = await nodes.validate(node, flow, keep=True)
            flow, turned_aside = (
                checked.passed,
                turned_aside + ([checked.failed.flow] if checked.failed else []),
            )
        elif isinstance(node, Branch):
            routes = await nodes.branch(node, flow)
            flow = routes.pop(following.inputs[0])
            turned_aside += [each for each in routes.values() if each.rows]
        if flow.source is None:
            return None
    if not turned_aside:
        return flow, []
    rows, by_rule = await nodes.pick(batch.flow, turned_aside)
    return flow, [batch.model_copy(update={"flow": rows, "by_rule": by_rule})]


def replayed_nodes(nodes: Nodes, record: RunRecord) -> list[Node]:
    reached = {*record.waiting, *(node.id for node in below(nodes.ir, record.waiting))}
    return [node for node in in_order(nodes.ir) if node.id in reached]


class Replay:
    def __init__(
        self,
        nodes: Nodes,
        tally: Tally,
        inputs: Mapping[str, str],
        targets: Mapping[str, str],
        record: RunRecord,
        before: Mapping[str, Flow],
        consistency: Consistency,
    ) -> None:
        """`targets` has each target node's table, and `before` the rows that it has."""
        self._nodes = nodes
        self.tally = tally
        self._inputs = inputs
        self._targets = targets
        self._before = before
        self._consistency = consistency
        self._flows: defaultdict[str, list[Flow]] = defaultdict(list)
        self.record = record.model_copy(update={"replays": record.replays + 1}, deep=True)
        self.summaries: list[Replayed] = []
        self.written: dict[str, Flow] = {}
        self.up_to_date: set[str] = set()
        """The target nodes whose rows are now what a whole run under the present IR would give."""

    async def run(self) -> None:
        """Raises NodeFailed."""
        for node in replayed_nodes(self._nodes, self.record):
            with self.tally.running(node):
                self.tally.add(node, rows_in=0, rows_out=0)
                given = [[flow for flow in self._flows[each] if flow.rows] for each in node.inputs]
                if isinstance(node, Join):
                    await self._join(node, *given)
                    continue
                if isinstance(node, Validate) and node.id in self.record.waiting:
                    await self._retry(node)
                for flow in given[0]:
                    await self._pass_on(node, flow)
                if isinstance(node, Target):
                    self.written.setdefault(node.id, self._before[node.id])
                    await self._check(node, given[0])

    async def _check(self, node: Target, added: list[Flow]) -> None:
        try:
            await self._consistency.require(node, self._targets[node.id], self._before[node.id], added)
        except Problem as problem:
            # A target that got no row mixes nothing. It only stays behind the IR.
            if added or problem.code != "replay_would_be_wrong":
                raise
        else:
            self.up_to_date.add(node.id)

    async def _retry(self, node: Validate) -> None:
        retried = await retry(self._nodes, self._inputs, self.record, node)
        summary = retried.summary(node.id, self.record.quarantined_at(node.id))
        self.summaries.append(summary)
        self._note_passed_by(node, summary.passed)
        self.record.quarantine[node.id] = retried.staying
        self._flows[node.id] += retried.passed
        staying = summary.still_failing
        self.tally.add(
            node,
            rows_in=summary.passed + staying,
            rows_out=summary.passed,
            rows_failed=staying,
            rows_quarantined=staying,
        )
        for batch in retried.staying:
            self.tally.add(node, by_rule=batch.by_rule)

    def _note_passed_by(self, node: Validate, rows: int) -> None:
        owed = {table_id for tables in owed_at(self.record, node.id) for table_id in tables}
        for table_id in owed.difference(tables_below(self._nodes.ir, self._targets, node.id)):
            self.record.passed_by[table_id] = self.record.passed_by.get(table_id, 0) + rows

    async def _pass_on(self, node: Node, flow: Flow) -> None:
        if isinstance(node, Validate):
            checked = await self._nodes.validate(node, flow, keep=node.quarantine is not None)
            self.tally.add_checked(node, flow, checked)
            require_few_enough(node, flow.rows, checked.by_rule, in_part=True)
            self._flows[node.id].append(checked.passed)
            if checked.failed:
                batch = checked.failed.model_copy(
                    update={"owed_to": tables_below(self._nodes.ir, self._targets, node.id)}
                )
                self.record.quarantine.setdefault(node.id, []).append(batch)
        elif isinstance(node, Branch):
            routes = await self._nodes.branch(node, flow)
            self.tally.add_routes(node, flow, routes)
            for name, rows in routes.items():
                self._flows[name].append(rows)
        elif isinstance(node, Transform):
            self._flows[node.id].append(await self._nodes.transform(node, flow, must_add_up=True))
            self.tally.add(node, rows_in=flow.rows, rows_out=self._flows[node.id][-1].rows)
        elif isinstance(node, Target):
            upserted = self.record.upserted.setdefault(self._targets[node.id], [])
            so_far = self.written.get(node.id, self._before[node.id])
            self.written[node.id] = await self._nodes.merge(so_far, flow, node.key_columns, list(upserted))
            upserted += [flow] if node.key or upserted else []
            self.tally.add(node, rows_in=flow.rows, rows_out=flow.rows)

    async def _join(self, node: Join, left: list[Flow], right: list[Flow]) -> None:
        """New rows meet the other side as the run saw it, with all that has been replayed into it since."""
        old_left, old_right = self.record.joined[node.id]
        for pair in (*product(left, old_right + right), *product(old_left, right)):
            self._flows[node.id].append(await self._nodes.join(node, *pair))
        self.record.joined[node.id] = (old_left + left, old_right + right)
        rows_in, rows_out = (sum(flow.rows for flow in each) for each in (left + right, self._flows[node.id]))
        self.tally.add(node, rows_in=rows_in, rows_out=rows_out)
