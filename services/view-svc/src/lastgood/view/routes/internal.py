"""What the other services ask of view."""

from lastgood.chassis.assets import AssetIds, Existence
from lastgood.chassis.jobs.records import Job
from lastgood.chassis.owners import Code, Codes, Episodes, Retry
from lastgood.chassis.routing import Ctx, internal_router
from lastgood.tables import versions
from lastgood.tables.built import episodes, graph
from lastgood.tables.built.storage import LIVE_ASSETS, assets
from lastgood.tables.versions import Versions
from lastgood.view.routes.definitions import Assets, Changing

router = internal_router()


@router.post("/tables")
async def current_versions(asked: AssetIds, context: Ctx) -> Versions:
    async with context.db.read() as db:
        return Versions(found=await versions.current(db, asked.ids))


@router.post("/exists")
async def existence(asked: AssetIds, lifecycle: Assets) -> Existence:
    return await lifecycle.existence(asked.ids)


@router.post("/episodes")
async def current_episodes(asked: AssetIds, context: Ctx) -> Episodes:
    async with context.db.read() as db:
        return Episodes(found=await episodes.current(db, asked.ids))


@router.post("/code")
async def code(asked: AssetIds, context: Ctx) -> Codes:
    async with context.db.read() as db:
        rows = await db.all(LIVE_ASSETS.where(assets.c.id.in_(asked.ids)))
        inputs = await graph.inputs_of(db, asked.ids)
    return Codes(
        found={
            row.id: Code(language="sql", text=row.definition["sql"], inputs=inputs[row.id])
            for row in rows
            if "sql" in row.definition
        }
    )


@router.post("/retry")
async def retry(asked: Retry, definitions: Changing) -> Job:
    return await definitions.retry(asked)
