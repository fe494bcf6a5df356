"""What people do to views and KPIs: write their SQL, change it, and ask for a rebuild."""

from lastgood.chassis.assets import Access, Asset, AssetChanges, AssetKind
from lastgood.chassis.context import Context
from lastgood.chassis.database import Transaction
from lastgood.chassis.errors import NotFound, Problem
from lastgood.chassis.idempotency import IdempotentWrite
from lastgood.chassis.identity import Person
from lastgood.chassis.jobs.records import Job
from lastgood.chassis.owners import Retry
from lastgood.chassis.shapes import Create, Name, Shape
from lastgood.tables.built import graph
from lastgood.tables.built.inputs import Inputs
from lastgood.tables.built.lifecycle import Lifecycle, Opened
from lastgood.tables.reader import TableReader
from lastgood.tables.sql import Sql, parse_query, tables_read
from lastgood.view.build_rules import REBUILD, Reason


class Definition(Shape):
    sql: str


class NewDefinition(Create):
    name: Name
    sql: Sql


class DefinitionChanges(AssetChanges):
    sql: Sql | None = None


class Definitions:
    def __init__(self, context: Context, lifecycle: Lifecycle) -> None:
        self._context = context
        self._lifecycle = lifecycle
        self._reader = TableReader(context)
        self._inputs = Inputs(context, lifecycle)

    async def create(self, person: Person, kind: AssetKind, new: NewDefinition, once: IdempotentWrite) -> Job:
        person.require_creator()
        names = tables_read(parse_query(new.sql))
        try:
            inputs = _ids(await self._reader.resolve(person.id, new.workspace_id, names))
        except Problem:
            if kind.is_table and new.name.lower() in map(str.lower, names):
                raise graph.reads_itself(new.name) from None
            raise
        asset = (await self._lifecycle.reserve(person, kind, new.name, new.workspace_id, inputs)).asset
        async with self._context.db.transaction() as tx:
            await self._lifecycle.create(tx, asset, Definition(sql=new.sql), inputs)
            return await once.record(tx, await self._queue(tx, asset, person.id, Reason.WRITTEN))

    async def change(
        self,
        person: Person,
        asset_id: str,
        kind: AssetKind,
        changes: DefinitionChanges,
        once: IdempotentWrite,
    ) -> Job:
        opened = await self._lifecycle.open(person, asset_id, kind)
        opened.access.require_edit()
        definition = None if changes.sql is None else Definition(sql=changes.sql)
        inputs = await self._new_inputs(person, opened, definition.sql) if definition else {}
        asset = (await self._context.catalog.amend(person, asset_id, changes)).asset
        async with self._context.db.transaction() as tx:
            await self._lifecycle.change(tx, asset, definition, inputs)
            reason = Reason.WRITTEN if definition else Reason.CHANGED
            return await once.record(tx, await self._queue(tx, asset, person.id, reason))

    async def rebuild(self, person: Person, asset_id: str, kind: AssetKind, once: IdempotentWrite) -> Job:
        access = (await self._lifecycle.open(person, asset_id, kind)).access
        access.require_edit()
        async with self._context.db.transaction() as tx:
            return await once.record(tx, await self._queue(tx, access.asset, person.id, Reason.REQUESTED))

    async def retry(self, retry: Retry) -> Job:
        """Being told of a failure is the right to retry it: the SQL and the rights stay its owner's."""
        asset = (await self._context.catalog.describe([retry.asset_id])).get(retry.asset_id)
        if asset is None or not asset.kind.is_built:
            raise NotFound("view")
        async with self._context.db.transaction() as tx:
            return await self._queue(tx, asset, retry.user_id, Reason.REQUESTED)

    async def _new_inputs(self, person: Person, opened: Opened, sql: str) -> dict[str, str]:
        asset = opened.access.asset
        found = await self._reader.resolve(person.id, asset.workspace_id, tables_read(parse_query(sql)))
        inputs = _ids(found)
        await self._inputs.require_no_borrowing(person, asset, opened.inputs.values(), found.values())
        async with self._context.db.read() as db:
            await graph.require_no_cycle(db, asset.id, inputs)
        await self._context.catalog.link(person.id, asset.id, inputs.values())
        return inputs

    async def _queue(self, tx: Transaction, asset: Asset, user_id: str, reason: Reason) -> Job:
        await self._lifecycle.lock(tx, asset)
        job = await self._context.jobs.add(
            tx,
            REBUILD,
            organization_id=asset.organization_id,
            asset_id=asset.id,
            requested_by=user_id,
            payload={"reason": reason},
        )
        return job.public()


def _ids(found: dict[str, Access]) -> dict[str, str]:
    return {name: access.asset.id for name, access in found.items()}
