"""Appends a run's rows to one target, unless it has them, or upserts them. It writes new files, and publishes nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from lastgood.chassis.processes.parsers import in_parser
from lastgood.reader.columns import folded
from lastgood.run.pipelines.appending import joins, rules, upserts
from lastgood.run.pipelines.appending.ledger import Ledger, Portion
from lastgood.run.pipelines.appending.making import Making
from lastgood.run.pipelines.appending.queries import Varies, varying_columns
from lastgood.run.pipelines.appending.rules import Input, Step
from lastgood.run.pipelines.definition.ir import Join, Target
from lastgood.run.pipelines.definition.topology import above
from lastgood.run.pipelines.flows import Flow, Overlap
from lastgood.run.pipelines.nodes.runner import Nodes


@dataclass(frozen=True)
class Appended:
    table: Flow
    """All the rows that the target is to have."""
    ledger: Ledger
    step: Step
    rows_added: int
    message: str | None = None
    may_repeat: bool = False
    """Only a person can say that its rows are new."""


class Appender:
    def __init__(
        self,
        nodes: Nodes,
        makings: Mapping[str, Making],
        ledgers: Mapping[str, Ledger],
        missed: Mapping[str, list[Portion]],
    ) -> None:
        """`makings` is by source node. `ledgers` is by target node, as is `missed`, the files that each doesn't know of."""
        self._nodes = nodes
        self._makings = makings
        self._ledgers = ledgers
        self._missed = missed

    async def append(self, node: Target, old: Flow | None, flows: Mapping[str, Flow]) -> Appended:
        given, ledger = flows[node.input], self._ledgers.get(node.id, Ledger())
        new, stamps = await self._input(node, flows, ledger)
        done = await self._append(old, given, ledger, new, stamps)
        missed = self._still_missed(node, ledger, new, done.ledger.portions)
        return replace(done, ledger=Ledger(portions=done.ledger.portions, missed=missed))

    async def _append(
        self, old: Flow | None, given: Flow, ledger: Ledger, new: Input, stamps: list[str]
    ) -> Appended:
        related = rules.related_portions(ledger, new)
        if old is None or not related:
            joined_before = [each for each in ledger.portions if rules.may_be_lookup(new, each)]
            if old and joined_before:
                last = await self._rows_of(old, joined_before[-1:])
                rules.require_other_rows(await self._nodes.compare([last], given, stamps))
            table = await self._nodes.merge(old, given, [])
            added = Appended(table, ledger.adding(new.portion, given.rows), Step.ADD, given.rows)
            return _in_doubt(added) if joined_before else added
        if rules.repeats(new, related[-1]):
            if related[-1].is_mixed:
                return Appended(old, ledger, Step.WITHIN, 0, rules.NOTHING)
            return Appended(
                old, ledger.adding(new.portion, 0, joining=related[-1:]), Step.SAME, 0, rules.NOTHING
            )

        ignored = [] if rules.corrects(new, related) else [*stamps, *_only_in(given, old)]
        had = await self._rows_of(old, related)
        overlap = latest = await self._nodes.compare([had], given, ignored)
        if len(related) > 1:
            latest = await self._nodes.compare([await self._rows_of(old, related[-1:])], given, ignored)
        step, covered = rules.step_for(new, related, overlap, latest)
        message = rules.message_for(step, overlap, latest)
        if step is Step.WITHIN:
            return Appended(old, ledger, step, 0, message)
        if step is Step.SAME:
            return Appended(old, ledger.adding(new.portion, 0, joining=covered), step, 0, message)
        if step is Step.REPLACE:
            rest = await self._rows_of(old, covered, keep=False) if covered[0].rows < old.rows else None
            ledger = ledger.without(covered[0]).adding(new.portion, given.rows)
            return Appended(await self._nodes.merge(rest, given, []), ledger, step, given.rows, message)
        fresh = await self._nodes.subtract(had, given, ignored) if overlap.shared else given
        ledger = ledger.adding(new.portion, fresh.rows, joining=covered)
        added = Appended(await self._nodes.merge(old, fresh, []), ledger, step, fresh.rows, message)
        return _in_doubt(added) if not covered and rules.may_be_lookup(new, related[-1]) else added

    async def upsert(self, node: Target, old: Flow | None, flows: Mapping[str, Flow]) -> Appended:
        given, ledger = flows[node.input], self._ledgers.get(node.id, Ledger())
        table = await self._nodes.merge(old, given, node.key_columns)
        new, stamps = await self._input(node, flows, ledger)
        short = [each for each in ledger.portions if each.flaws and not upserts.is_same_input(new, each)]
        if old and short and short[-1] is ledger.portions[-1]:
            had = await self._rows_of(old, short[-1:])
            others = {folded(each.name) for each in given.columns} - set(map(folded, node.key_columns))
            keys = await self._nodes.compare([had], given, others)
            if upserts.follows_on(new, short[-1], keys) or upserts.restates(
                new,
                short[-1],
                keys,
                has_same_rows=not keys.only_old and await self._has_all(given, had, stamps),
            ):
                short.pop()
        missed = self._still_missed(node, ledger, new, [new.portion])
        if old:
            added, left = table.rows - old.rows, table.rows - given.rows
            keys = Overlap(shared=given.rows - added, only_old=left, only_new=added)
            short = [each for each in short if not upserts.restates(new, each, keys, has_same_rows=False)]
            missed = [each for each in missed if not upserts.restates(new, each, keys, has_same_rows=False)]
        ledger = Ledger(portions=short).upserting(new.portion, given.rows, table.rows)
        return Appended(table, Ledger(portions=ledger.portions, missed=missed), Step.ADD, given.rows)

    def _still_missed(self, node: Target, ledger: Ledger, new: Input, taken: list[Portion]) -> list[Portion]:
        """A lookup table's files bring no rows."""
        lately = (each for each in self._missed.get(node.id, ()) if set(each.main) <= set(new.main))
        missed: list[Portion] = []
        for file in (*ledger.missed, *lately):
            if not any(each.has_file(file) for each in (*taken, *missed)):
                missed.append(file)
        return missed

    async def _has_all(self, given: Flow, had: Flow, stamps: list[str]) -> bool:
        return not (await self._nodes.compare([had], given, [*stamps, *_only_in(given, had)])).only_old

    async def _input(
        self, node: Target, flows: Mapping[str, Flow], ledger: Ledger
    ) -> tuple[Input, list[str]]:
        """With the columns that say nothing of which row is which, such as one that holds now()."""
        given, rows = flows[node.input], {name: flow.rows for name, flow in flows.items()}
        matched = {
            each.id: await self._nodes.count_matched(each, flows[each.left], flows[each.right])
            for each in above(self._nodes.ir, node.id)
            if isinstance(each, Join) and joins.needs_count(each, rows)
        }

        making = await in_parser(Making.of_pipeline, self._nodes.ir, node, self._makings, rows, matched)
        portion = await in_parser(making.portion)
        if matched and all(map(all, matched.values())) and not making.goes_by_order:
            portion = portion.model_copy(update={"is_in_order": True})
        varying = await in_parser(varying_columns, making.queries, [each.name for each in given.columns])
        if dated := [each for each in given.columns if varying.get(folded(each.name)) is Varies.BY_PERIOD]:
            period = await self._nodes.digest(given.model_copy(update={"columns": dated}))
            portion = portion.model_copy(update={"period": period})
        stamps = [name for name, varies in varying.items() if varies is not Varies.BY_PERIOD]
        return Input(
            rules.with_known_roles(portion, ledger), making.reads_clock, making.goes_by_order
        ), stamps

    async def _rows_of(self, table: Flow, portions: list[Portion], *, keep: bool = True) -> Flow:
        return await self._nodes.cut(table, [span for each in portions for span in each.spans], keep=keep)


def _in_doubt(added: Appended) -> Appended:
    """The ledger is published only if a person releases the run, which settles the matter for later ones."""
    *earlier, own = added.ledger.portions
    if own.is_in_order or not added.rows_added or not any(each.rows for each in earlier):
        return added
    ledger = Ledger(portions=[*earlier, own.model_copy(update={"is_in_order": True})])
    return replace(added, ledger=ledger, may_repeat=True)


def _only_in(given: Flow, old: Flow) -> set[str]:
    return {folded(each.name) for each in given.columns} - {folded(each.name) for each in old.columns}
