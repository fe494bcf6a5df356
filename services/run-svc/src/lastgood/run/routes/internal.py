"""What the other services ask of run."""

from typing import Annotated

from lastgood.assets.owners import Codes, Retry, Standing, Standings
from lastgood.assets.routing import Ctx
from lastgood.assets.schemas import AssetIds, AssetKind
from lastgood.chassis.errors import NotFound
from lastgood.chassis.http.routing import part
from lastgood.chassis.jobs.models import Job
from lastgood.run.starting import Starting
from lastgood.run.target_status import doubts_of, troubles_of
from lastgood.run.traceable import codes_of
from lastgood.tables import versions
from lastgood.tables.derived.routes import owner_router
from lastgood.tables.derived.storage import assets
from lastgood.tables.publishing import holds

_STANDINGS = versions.with_current(assets)

router = owner_router()


@router.post("/standing")
async def standing(asked: AssetIds, context: Ctx) -> Standings:
    async with context.db.read() as db:
        rows = await db.among(_STANDINGS, asked.ids)
        troubles = await troubles_of(db, [row for row in rows if row.kind == AssetKind.TARGET])
        troubles |= await doubts_of(db, [row for row in rows if row.kind == AssetKind.PROJECT])
        writers = {
            table_id: row.id for row in rows for table_id in row.definition.get("targets", {}).values()
        }
        held = await holds.waiting(db, writers)
    troubles |= {row.id: "run_failed" for row in rows if row.trouble} | {
        writers[each]: "load_held" for each in held
    }
    return Standings(
        found={
            row.id: Standing(
                version=row.version,
                published_at=row.created_at,
                fails_a_check=row.fails_a_check,
                is_damaged=row.is_damaged,
                trouble=troubles.get(row.id),
                due_at=row.due_at,
                is_static=row.is_static,
            )
            for row in rows
        }
    )


@router.post("/code")
async def code(asked: AssetIds, context: Ctx) -> Codes:
    async with context.db.read() as db:
        return Codes(found=await codes_of(db, asked.ids))


@router.post("/retry")
async def retry(asked: Retry, context: Ctx, starting: Annotated[Starting, part(Starting)]) -> Job:
    """Being told of a failure is the right to retry it: the code and the rights stay its owner's."""
    asset = (await context.catalog.describe([asked.asset_id])).get(asked.asset_id)
    if asset is None:
        raise NotFound("project or pipeline")
    async with context.db.transaction() as tx:
        return await starting.retry(tx, asset, asked.user_id)
