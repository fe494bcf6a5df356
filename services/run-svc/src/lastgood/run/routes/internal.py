"""What the other services ask of run."""

from typing import Annotated

from lastgood.chassis.assets import AssetIds
from lastgood.chassis.database import Row
from lastgood.chassis.errors import NotFound
from lastgood.chassis.jobs.records import Job
from lastgood.chassis.owners import Code, Codes, Part, Retry, Standing, Standings
from lastgood.chassis.routing import Ctx, part
from lastgood.run.projects.definition import Definition, in_order
from lastgood.run.projects.requests import Requests
from lastgood.run.projects.shapes import StepKind
from lastgood.tables import versions
from lastgood.tables.built import graph
from lastgood.tables.built.routes import owner_router
from lastgood.tables.built.storage import LIVE_ASSETS, assets

router = owner_router()


@router.post("/standing")
async def standing(asked: AssetIds, context: Ctx) -> Standings:
    async with context.db.read() as db:
        rows = await db.all(versions.with_current(assets, asked.ids))
    return Standings(
        found={
            row.id: Standing(
                version=row.version,
                published_at=row.created_at,
                trouble="run_failed" if row.trouble else None,
            )
            for row in rows
        }
    )


@router.post("/code")
async def code(asked: AssetIds, context: Ctx) -> Codes:
    async with context.db.read() as db:
        rows = await db.all(LIVE_ASSETS.where(assets.c.id.in_(asked.ids)))
        inputs = await graph.inputs_of(db, asked.ids)
    return Codes(
        found={
            row.id: Code(language="sql", text="", inputs=inputs[row.id], parts=_parts(row)) for row in rows
        }
    )


@router.post("/retry")
async def retry(asked: Retry, context: Ctx, requests: Annotated[Requests, part(Requests)]) -> Job:
    """Being told of a failure is the right to retry it: the code and the rights stay its owner's."""
    asset = (await context.catalog.describe([asked.asset_id])).get(asked.asset_id)
    if asset is None:
        raise NotFound("project")
    async with context.db.transaction() as tx:
        return await requests.retry(tx, asset, asked.user_id)


def _parts(row: Row) -> list[Part]:
    return [
        Part(
            name=step.name,
            language="sql" if step.kind is StepKind.SQL else "python",
            text=step.code,
            tables=step.tables,
            after=step.after,
        )
        for step in in_order(Definition.model_validate(row.definition).steps)
        if step.kind is not StepKind.COMMENTARY
    ]
