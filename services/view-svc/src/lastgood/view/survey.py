"""The trust of many assets at once, for the Library and for a picture of lineage."""

from collections.abc import Collection

from lastgood.chassis.assets import Access, AssetKind
from lastgood.chassis.context import Context
from lastgood.chassis.identity import Person
from lastgood.tables.built.lifecycle import Lifecycle
from lastgood.tables.reader import current_versions
from lastgood.view import trust
from lastgood.view.receipts import Receipts
from lastgood.view.trust import Trust

_SHOW_OTHERS = (AssetKind.DASHBOARD, AssetKind.MONITOR)


class AssetTrust(Trust):
    asset_id: str


class Survey:
    def __init__(self, context: Context, lifecycle: Lifecycle, receipts: Receipts) -> None:
        self._context = context
        self._lifecycle = lifecycle
        self._receipts = receipts

    async def trust_of(self, person: Person, ids: Collection[str]) -> list[AssetTrust]:
        """A dashboard or a monitor is as good as the worst that it shows."""
        catalog = self._context.catalog
        openable = (await catalog.accesses(person.id, ids)).values()
        asked = [each for each in openable if each.asset.kind is not AssetKind.CONNECTOR]
        shows: dict[str, list[Access]] = {
            each.asset.id: [each] for each in asked if each.asset.kind not in _SHOW_OTHERS
        }
        for each in await self._lifecycle.open_all(
            [each for each in asked if each.asset.kind in _SHOW_OTHERS]
        ):
            shows[each.id] = list(
                (await catalog.accesses(each.access.asset.owner_id, each.inputs.values())).values()
            )
        assets = {access.asset.id: access.asset for shown in shows.values() for access in shown}.values()
        receipts = await self._receipts.for_assets(
            person, assets, await current_versions(self._context.peers, assets)
        )
        return [
            AssetTrust(
                asset_id=asset_id,
                **dict(
                    trust.combined(
                        dict.fromkeys(
                            cause for each in shown for cause in receipts[each.asset.id].trust.causes
                        )
                    )
                ),
            )
            for asset_id, shown in shows.items()
        ]
