"""Reports each deactivated person who still owns assets, and the end of that.

A loop compares what is true with what was last reported, so no hand-over or deletion has to remember to report.
"""

from collections.abc import Collection

import sqlalchemy as sa

from lastgood.assets.context import Context
from lastgood.assets.owners import Episode
from lastgood.assets.schemas import Asset
from lastgood.catalog.access import ASSETS
from lastgood.catalog.storage import assets, users
from lastgood.chassis.db.database import Reader, Row
from lastgood.events.contracts import OwnerCleared, OwnerDeactivated
from lastgood.events.outbox import Outbox

DEPARTURES_SIGNAL = "departures"
EVERY_SECONDS = 5

_MOST_GUARDED = 5000
_EXISTS = assets.c.confirmed & ~assets.c.deleted
_HAS_LEFT_ASSETS = ~users.c.active & sa.exists().where(assets.c.owner_id == users.c.id, _EXISTS)
_IS_REPORTED = users.c.departure_sequence % 2 == 1

UNREPORTED = (_HAS_LEFT_ASSETS & ~_IS_REPORTED) | (_IS_REPORTED & ~_HAS_LEFT_ASSETS)


async def report(context: Context) -> None:
    async with context.db.read() as db:
        if not await db.first(sa.select(users.c.id).where(UNREPORTED).limit(1)):
            return
    advance = users.update().where(UNREPORTED).values(departure_sequence=users.c.departure_sequence + 1)
    async with context.db.transaction() as tx:
        await tx.lock(DEPARTURES_SIGNAL)
        for person in await tx.all(
            advance.returning(*users.c["id", "organization_id", "departure_sequence"])
        ):
            await Outbox(context).add(tx, await _event(tx, person))


async def episodes(db: Reader, user_ids: Collection[str]) -> dict[str, Episode]:
    rows = await db.all(sa.select(*users.c["id", "departure_sequence"]).where(users.c.id.in_(user_ids)))
    return {row.id: Episode.at(row.departure_sequence) for row in rows}


async def owned_by(db: Reader, user_ids: Collection[str]) -> dict[str, Asset]:
    rows = await db.all(ASSETS.where(assets.c.owner_id.in_(user_ids), _EXISTS))
    return {row.id: Asset.model_validate(row) for row in rows}


async def _event(db: Reader, person: Row) -> OwnerDeactivated | OwnerCleared:
    now = Episode.at(person.departure_sequence)
    about = {"organization_id": person.organization_id, "asset_id": person.id, **dict(now)}
    if not now.failing:
        return OwnerCleared.model_validate(about)
    guarded = sa.select(assets.c.id).where(assets.c.owner_id == person.id, _EXISTS, assets.c.guards_from > 0)
    ids = await db.values(guarded.order_by(assets.c.id).limit(_MOST_GUARDED))
    return OwnerDeactivated.model_validate(about | {"guarded_kpi_ids": ids})
