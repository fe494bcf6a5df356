"""Fixes what a run reads: its sources' tables, with the owner's rights, and the rows that its targets have."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from lastgood.assets.context import Context
from lastgood.assets.schemas import Asset, Reliance
from lastgood.chassis.errors import Problem
from lastgood.run.pipelines.appending.history import History
from lastgood.run.pipelines.appending.ledger import Ledger, Portion
from lastgood.run.pipelines.appending.making import Making
from lastgood.run.pipelines.definition.ir import Ir
from lastgood.run.pipelines.definition.topology import above
from lastgood.run.pipelines.flows import Flow
from lastgood.run.pipelines.models import SourceRead
from lastgood.run.pipelines.running.missed_files import MissedFiles
from lastgood.run.pipelines.running.undoing import HasUndoneRows, Undoing
from lastgood.tables import versions
from lastgood.tables.derived.inputs import Inputs
from lastgood.tables.derived.lifecycle import Lifecycle
from lastgood.tables.files.store import FileLost, Store, StoredFile
from lastgood.tables.provenance import Provenance, merged
from lastgood.tables.sql.binding import OpenTable, provenance_of
from lastgood.tables.sql.engine import Engine
from lastgood.tables.versions import Version
from lastgood.tables.withholding import stand_ins

_WITHHELD = (
    "its table holds rows that were read with access that has since been narrowed; "
    "write to a new table, or run it once with the mode replace, which drops all its earlier rows"
)


@dataclass
class Fixed:
    tables: dict[str, Flow | Problem] = field(default_factory=dict)
    sources: dict[str, SourceRead] = field(default_factory=dict)
    before: dict[str, Flow | Problem] = field(default_factory=dict)
    target_versions: dict[str, Version] = field(default_factory=dict)
    """By target node."""
    starts: dict[str, Version] = field(default_factory=dict)
    """The same, but for a target that goes back to before loads which have been rolled back."""
    files: dict[str, StoredFile] = field(default_factory=dict)
    """The files above that have been stored before, by key."""
    borrowed: set[str] = field(default_factory=set)
    """The keys of the sources' files. Only those that the run turns out to need are kept."""
    opened: list[OpenTable] = field(default_factory=list)
    makings: dict[str, Making] = field(default_factory=dict)
    """By source node, if any target keeps its earlier rows."""
    ledgers: dict[str, Ledger] = field(default_factory=dict)
    """By such a target."""
    missed: dict[str, list[Portion]] = field(default_factory=dict)
    """By such a target: the files that have come and gone since it was last written."""
    stand_ins: dict[Reliance, Reliance] = field(default_factory=dict)
    """For lapsed access that the targets' rows were read with, the owner's own."""

    def read_for(self, ir: Ir, node_id: str) -> Provenance:
        return merged(
            [self.sources[each.id].provenance for each in above(ir, node_id) if each.id in self.sources]
        )

    def forget_missed_files(self) -> None:
        """Only those that a receipt has told of."""
        self.ledgers = {node_id: Ledger(portions=each.portions) for node_id, each in self.ledgers.items()}


def flow_of(version: Version, source: str | None = None) -> Flow:
    return Flow(
        keys=[file.key for file in version.files],
        rows=version.row_count,
        columns=version.columns,
        source=source,
    )


class Reading:
    def __init__(self, context: Context, lifecycle: Lifecycle, engine: Engine) -> None:
        self._context = context
        self._engine = engine
        self._history = History(context)
        self._undoing = Undoing(context, self._history)
        self._missed = MissedFiles(context, self._history, engine)
        self._inputs = Inputs(context, lifecycle)
        self._store = Store.of(context)

    async def fix(
        self, asset: Asset, ir: Ir, inputs: Mapping[str, str], targets: Mapping[str, str], folder: Path
    ) -> Fixed:
        tables, closed = await self._inputs.open_each(asset, inputs)
        fixed = Fixed(opened=list(tables.values()))
        for position, node in enumerate(ir.sources):
            if node.table in closed:
                fixed.tables[node.id] = closed[node.table]
            else:
                await self._read(
                    fixed, node.id, tables[node.table], asset, folder / "sources" / str(position)
                )
        fixed.target_versions = await self.target_versions(targets)
        await self._find_starts(fixed, ir)
        made = [each.provenance for each in fixed.starts.values()]
        fixed.stand_ins, lost = await stand_ins(self._context.catalog, asset.owner_id, made)
        for node_id, version in fixed.starts.items():
            is_closed = not lost.isdisjoint(version.provenance.reliances)
            fixed.before[node_id] = Problem("target_withheld", _WITHHELD) if is_closed else flow_of(version)
        for target in ir.targets:
            kept = fixed.starts.get(target.id) if target.mode != "replace" else None
            if kept and await self._store.fetched_unless_lost(*kept.files) is None:
                fixed.before[target.id] = FileLost()
        fixed.files |= files_of(fixed.starts.values())
        if modes := {node.id: node.mode for node in ir.targets if node.mode != "replace"}:
            await self._read_history(fixed, modes)
        for target in (each for each in ir.targets if each.id in modes and each.id in targets):
            start, read = fixed.starts.get(target.id), fixed.read_for(ir, target.id)
            fixed.missed[target.id] = await self._missed.since(
                asset.id, target, targets[target.id], start, read
            )
        return fixed

    async def target_versions(self, targets: Mapping[str, str]) -> dict[str, Version]:
        async with self._context.db.read() as db:
            current = await versions.current(db, list(targets.values()))
        return {node_id: current[table_id] for node_id, table_id in targets.items() if table_id in current}

    async def _find_starts(self, fixed: Fixed, ir: Ir) -> None:
        for node in (each for each in ir.targets if each.id in fixed.target_versions):
            current, read = fixed.target_versions[node.id], fixed.read_for(ir, node.id)
            try:
                if (
                    start := current
                    if node.mode == "replace"
                    else await self._undoing.start_of(node, current, read)
                ):
                    fixed.starts[node.id] = start
            except HasUndoneRows as problem:
                fixed.before[node.id] = problem

    async def _read_history(self, fixed: Fixed, modes: Mapping[str, str]) -> None:
        for node_id, source in fixed.sources.items():
            fixed.makings[node_id] = await self._history.making_of(source.provenance)
        for node_id in fixed.starts.keys() & modes.keys():
            try:
                fixed.ledgers[node_id] = await self._history.ledger_of(fixed.starts[node_id], modes[node_id])
            except FileLost as lost:
                fixed.before[node_id] = lost

    async def _read(self, fixed: Fixed, node_id: str, table: OpenTable, asset: Asset, folder: Path) -> None:
        version, kept_aside = table.version, table.version.attachments.get("keptAside")
        originals = [*version.files, *filter(None, [kept_aside])]
        try:
            own = await self._store.borrow(originals, folder)
        except FileLost as lost:
            fixed.tables[node_id] = lost
            return
        fixed.borrowed |= {file.key for file in own}
        fixed.files |= {file.key: file for file in own}
        flow = flow_of(version.model_copy(update={"files": own[: len(version.files)]}), node_id)
        try:
            fixed.tables[node_id] = flow = await self._visible(table, flow, folder / "visible.parquet")
        except Problem as problem:
            fixed.tables[node_id] = problem
        flaws = (each for each in version.provenance.flaws if each.asset_id == version.asset_id)
        fixed.sources[node_id] = SourceRead(
            table_id=version.asset_id,
            provenance=provenance_of([table], asset.owner_id),
            flow=flow,
            rows_kept_aside=sum(each.rows or 0 for each in flaws if each.code == "rows_kept_aside"),
            kept_aside=own[-1].key if kept_aside else None,
            loaded_at=version.created_at,
        )

    async def _visible(self, table: OpenTable, whole: Flow, path: Path) -> Flow:
        if table.input.row_filters is None:
            return whole
        written = await self._engine.write("FROM t", [replace(table.input, name="t")], path)
        return Flow(
            keys=[self._store.key(path)],
            rows=written["row_count"],
            columns=written["columns"],
            source=whole.source,
        )


def files_of(found: Collection[Version]) -> dict[str, StoredFile]:
    return {file.key: file for version in found for file in version.files}
