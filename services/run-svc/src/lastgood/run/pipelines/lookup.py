"""Pipelines as a person sees them."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from itertools import zip_longest

from lastgood.api.pipelines import Check, IrVersion, NodeOutline, Pipeline
from lastgood.assets.context import Context
from lastgood.assets.schemas import Access, AssetKind, Contact, ListQuestion
from lastgood.chassis.db.database import Row
from lastgood.chassis.diffs import diff
from lastgood.chassis.errors import Forbidden, NotFound
from lastgood.chassis.http.routing import Window
from lastgood.chassis.identity import Person
from lastgood.chassis.jobs.models import JobRecord
from lastgood.chassis.schemas import Page, page_of
from lastgood.run.pipelines.definition.ir import Ir, Node, Source, Target
from lastgood.run.pipelines.definition.statements import statements_of
from lastgood.run.pipelines.definition.topology import in_order
from lastgood.run.pipelines.models import Definition
from lastgood.run.storage import ir_versions
from lastgood.tables.derived.inputs import Inputs
from lastgood.tables.derived.lifecycle import Lifecycle, Opened


class Lookup:
    def __init__(self, context: Context, lifecycle: Lifecycle) -> None:
        self._context = context
        self._lifecycle = lifecycle
        self._inputs = Inputs(context, lifecycle)

    async def get(self, person: Person, pipeline_id: str) -> Pipeline:
        access = await self._context.catalog.open(person, pipeline_id, AssetKind.PIPELINE)
        for found in await self._describe(person, [access]):
            return found
        raise NotFound("pipeline")

    async def page(self, person: Person, question: ListQuestion) -> Page[Pipeline]:
        listed = await self._context.catalog.page(question)
        return Page(items=await self._describe(person, listed.items), next=listed.next)

    async def sql(self, person: Person, pipeline_id: str) -> Check:
        definition = Definition.model_validate((await self._open_ir(person, pipeline_id)).row.definition)
        return Check(faults=[], statements=statements_of(definition.ir))

    async def history(self, person: Person, pipeline_id: str, window: Window) -> Page[IrVersion]:
        await self._open_ir(person, pipeline_id)
        query, limit = ir_versions.select().filter_by(pipeline_id=pipeline_id), min(window.limit, 100)
        if before := window.number:
            query = query.where(ir_versions.c.version < before)
        async with self._context.db.read() as db:
            rows = await db.all(query.order_by(ir_versions.c.version.desc()).limit(limit + 1))
        people = await self._context.catalog.contacts({row.author for row in rows})
        return page_of(
            await asyncio.to_thread(_versions, rows, people), limit, lambda each: str(each.version)
        )

    def shown(
        self, person: Person, opened: Opened, job: JobRecord | None, openable: Collection[str]
    ) -> Pipeline:
        definition = Definition.model_validate(opened.row.definition)
        return Pipeline(
            **opened.access.as_view(person),
            ir=definition.document if opened.shows_code(openable) else None,
            ir_version=definition.ir_version,
            nodes=[_outline(node, opened, definition, openable) for node in in_order(definition.ir)],
            run_on_change=definition.run_on_change,
            ai_is_on=self._context.settings.anthropic_api_key is not None,
            failing=opened.row.trouble is not None,
            last_job=job and job.public(),
        )

    async def _open_ir(self, person: Person, pipeline_id: str) -> Opened:
        opened = await self._lifecycle.open(person, pipeline_id, AssetKind.PIPELINE)
        if not await self._inputs.sees_code(person, opened):
            raise Forbidden("inputs_hidden", "The IR names a table that you can't open.")
        return opened

    async def _describe(self, person: Person, accesses: Sequence[Access]) -> list[Pipeline]:
        async with self._context.db.read() as db:
            jobs = await self._context.jobs.latest(db, [access.asset.id for access in accesses])
        opened = await self._lifecycle.open_all(accesses)
        tables = {
            each for one in opened for each in (*one.inputs.values(), *one.row.definition["targets"].values())
        }
        openable = await self._context.catalog.accesses(person.id, tables)
        return [self.shown(person, each, jobs.get(each.id), openable) for each in opened]


def _outline(node: Node, opened: Opened, definition: Definition, openable: Collection[str]) -> NodeOutline:
    table_id = opened.inputs.get(node.table) if isinstance(node, Source) else definition.targets.get(node.id)
    table = node.table if isinstance(node, (Source, Target)) and table_id in openable else None
    return NodeOutline(
        id=node.id, kind=node.kind, inputs=node.inputs, table_id=table and table_id, table=table
    )


def _versions(rows: Sequence[Row], people: Mapping[str, Contact]) -> list[IrVersion]:
    texts = [Ir.model_validate(row.document).text for row in rows]
    return [
        IrVersion(
            **row._asdict(), ir=row.document, diff=diff(before, text), author_name=people[row.author].name
        )
        for row, (text, before) in zip(rows, zip_longest(texts, texts[1:], fillvalue=""), strict=True)
    ]
