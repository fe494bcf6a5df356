"""Reads what a run must know before it appends: its targets' ledgers, and how the tables that it reads were made."""

import asyncio
import gzip
from dataclasses import replace
from pathlib import Path

from lastgood.assets.context import Context
from lastgood.assets.owners import Codes
from lastgood.assets.schemas import AssetIds, AssetKind
from lastgood.chassis.processes.parsers import in_parser
from lastgood.run.pipelines import run_records
from lastgood.run.pipelines.appending import joins
from lastgood.run.pipelines.appending.ledger import ATTACHMENTS, Ledger, Portion
from lastgood.run.pipelines.appending.making import Making, rows_digest
from lastgood.run.pipelines.definition.ir import Target
from lastgood.run.pipelines.models import RunRecord
from lastgood.run.targets.models import StepRead, TargetDetails
from lastgood.tables import versions
from lastgood.tables.files.store import Store
from lastgood.tables.provenance import Origin, Origins, Provenance
from lastgood.tables.versions import Version, Versions


def write_ledger(ledger: Ledger, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(ledger.model_dump_json(exclude_defaults=True).encode(), mtime=0))


def _read_ledger(path: Path) -> Ledger:
    return Ledger.model_validate_json(gzip.decompress(path.read_bytes()))


class History:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = Store.of(context)

    async def making_of(self, read: Provenance) -> Making:
        """Of the one table that a source node read."""
        return (await self._making(read.inputs[0])).seen_with(read.reliances)

    async def ledger_of(self, version: Version, mode: str) -> Ledger:
        """Raises FileLost. An append's ledger serves an upsert too."""
        if mode == "upsert" and not version.provenance.flaws:
            return Ledger()
        for kept_by, name in ATTACHMENTS.items():
            if file := version.attachments.get(name):
                ledger = await asyncio.to_thread(_read_ledger, *await self._store.fetched(file))
                ledger = ledger.after_replays(version.row_count, version.provenance.flaws)
                if (kept_by, mode) == ("upsert", "append"):
                    return ledger.for_appending(await self._unrecorded(version))
                return ledger
        return Ledger(portions=[await self._unrecorded(version)])

    async def _unrecorded(self, version: Version) -> Portion:
        """All that a table had before it kept a ledger."""
        record, node = await self.writer(version)
        async with self._context.db.read() as db:
            past = await versions.after(db, version.asset_id, 0, version.version)
        while past and (restored := past[-1].restored_from):
            past = [each for each in past if each.version <= restored]
        is_mixed = (node is None or node.mode != "replace") and any(
            each.details.get("runId") != version.details.get("runId") for each in past
        )
        if record and node:
            portion = await in_parser((await self._making_by(record, node)).portion)
            portion = portion.unsure() if record.replays else portion
        else:
            making = Making.joined([await self._making(each) for each in version.provenance.inputs])
            portion = (await in_parser(making.portion)).unsure()
        read = {each for one in past if is_mixed for each in one.provenance.origins}
        files = await self.versions_of([each for each in read if each.kind is AssetKind.SOURCE])
        return portion.model_copy(
            update={
                "spans": [(0, version.row_count)],
                "flaws": version.provenance.flaws,
                "is_mixed": is_mixed,
                "older_loads": sorted(
                    {load for each in files for load in Making.of_table(each).loads.items()}
                ),
            }
        )

    async def _making(self, origin: Origin) -> Making:
        found = await self.versions_of([origin])
        if not found:
            return Making.of_unknown(origin)
        [version] = found
        if origin.kind is AssetKind.TARGET:
            record, node = await self.writer(version)
            if record and node:
                last = (await self._making_by(record, node)).stored(version)
                if node.mode == "replace":
                    return last
                own = Making.of_table(version)
                return replace(
                    own, loads=last.loads | own.loads, literals=tuple(last.queries), unread=last.unread
                )
            if steps := TargetDetails.model_validate(version.details).steps:
                return await self._making_of_step(version, steps)
        elif "sql" in version.details and version.provenance.inputs:
            return await self._making_of_view(version)
        return Making.of_table(version)

    async def _making_of_view(self, version: Version) -> Making:
        inputs = version.provenance.inputs
        makings = {each.id: await self._making(each) for each in inputs}
        sizes = {each.asset_id: each.row_count for each in await self.versions_of(inputs)}
        codes = await self._context.peers.ask("view", "/code", AssetIds(ids=[version.asset_id]), Codes)
        names = codes.found[version.asset_id].inputs if codes.found else {}
        ids = {name.lower(): each for name, each in names.items() if each in sizes}
        rows, sql = {name: sizes[each] for name, each in ids.items()}, version.details["sql"]
        main = [ids[each] for each in await in_parser(joins.main_tables, sql, rows, version.row_count)]
        # The names are those of the view's latest SQL, which may not have been published.
        is_known = main and makings.keys() <= set(ids.values())
        mains = [makings[each] for each in main] if is_known else None
        read = Making.joined(list(makings.values()), mains)
        return (await in_parser(read.through, [sql])).stored(version)

    async def _making_of_step(self, version: Version, steps: list[StepRead]) -> Making:
        inputs, queries = version.provenance.inputs, [each.sql for each in steps if each.sql]
        unread = (rows_digest(version),) if len(queries) < len(steps) else ()
        if not inputs:
            return replace(Making.of_table(version), literals=tuple(queries), unread=unread)
        makings = {each.id: await self._making(each) for each in inputs}
        sizes = {each.asset_id: each.row_count for each in await self.versions_of(inputs)}
        main = await in_parser(joins.main_inputs, steps, sizes)
        is_known = main and sizes.keys() == makings.keys()
        read = Making.joined(list(makings.values()), [makings[each] for each in main] if is_known else None)
        read = replace(read, unread=(*read.unread, *unread))
        return (await in_parser(read.through, queries)).stored(version)

    async def _making_by(self, record: RunRecord, node: Target) -> Making:
        sources = {name: await self.making_of(each.provenance) for name, each in record.sources.items()}
        rows = {name: each.rows_out or 0 for name, each in record.nodes.items()}
        return await in_parser(Making.of_pipeline, record.ir, node, sources, rows, {})

    async def versions_of(self, origins: list[Origin]) -> list[Version]:
        found: list[Version] = []
        for service in {each.kind.service for each in origins}:
            asked = Origins(items=[each for each in origins if each.kind.service == service])
            found += (await self._context.peers.ask(service, "/versions", asked, Versions)).found.values()
        return found

    async def writer(self, version: Version) -> tuple[RunRecord | None, Target | None]:
        async with self._context.db.read() as db:
            run = await run_records.get(db, version.details.get("runId", ""))
        if run is None:
            return None, None
        nodes = (
            each for each in run.record.ir.targets if run.record.targets.get(each.id) == version.asset_id
        )
        return run.record, next(nodes, None)
