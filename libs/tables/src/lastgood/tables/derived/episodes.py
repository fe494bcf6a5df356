"""Numbers each run of trouble, so that notify tells of it once whatever order the events arrive in."""

from collections.abc import Collection
from typing import Any

from lastgood.assets.owners import Episode
from lastgood.chassis.db.database import Reader, Row, Transaction
from lastgood.chassis.schemas import Shape
from lastgood.tables.derived.storage import LIVE_ASSETS, assets


async def record(
    tx: Transaction, row: Row, trouble: Shape | None, *, is_news: bool = False
) -> dict[str, Any]:
    """Store an outcome, under the asset's lock. Returns the fields that every health event has.

    Trouble that `is_news` begins an episode even while another is going on.
    """
    begins = trouble is not None and (row.trouble is None or is_news)
    numbers = {"episode": row.episode + begins, "sequence": row.sequence + 1}
    stored = trouble and trouble.model_dump(mode="json")
    await tx.run(assets.update().where(assets.c.id == row.id).values(trouble=stored, **numbers))
    return {"organization_id": row.organization_id, "asset_id": row.id, **numbers}


async def current(db: Reader, ids: Collection[str]) -> dict[str, Episode]:
    return {
        row.id: Episode(episode=row.episode, sequence=row.sequence, failing=row.trouble is not None)
        for row in await db.all(LIVE_ASSETS.where(assets.c.id.in_(ids)))
    }
