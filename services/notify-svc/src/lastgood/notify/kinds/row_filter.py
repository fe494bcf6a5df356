"""A row filter has stopped working on its table."""

from collections.abc import Sequence

from lastgood.assets.schemas import Asset
from lastgood.chassis.words import counted
from lastgood.events.contracts import RowFilterFailed, RowFiltersWork
from lastgood.notify.kinds.kind import Kind, Over, Reports, Sight, Tie, Trouble, Wording


def keepers(table: Asset, set_by: Sequence[str]) -> list[Tie]:
    owner = Tie(table.owner_id, f"owns the {table.kind.label}", passes_to_admins=True)
    return [*(Tie(user_id, "set the filter") for user_id in set_by), owner]


class RowFilter(Kind):
    name = "row_filter"
    label = "Row filter"
    goes_to = "whoever set the filter, and the table's owner"
    reminds = True
    episodes_at = "/filter-episodes"
    reported_by = "catalog"
    recovery = "The row filters on {name} work again"

    set_by: list[str]
    grants: int

    @classmethod
    def reports(cls) -> Reports:
        return {
            RowFilterFailed: lambda event: Trouble(cls.model_validate(event), event.episode, event.sequence),
            RowFiltersWork: lambda event: Over(event.episode),
        }

    def audience(self, asset: Asset, downstream: Sequence[Asset]) -> list[Tie]:
        return keepers(asset, self.set_by)

    def wording(self, sight: Sight) -> Wording:
        return Wording(
            title=f"A row filter on {sight.name} has stopped working",
            summary=f"The latest version of {sight.name} breaks the row filter of {counted(self.grants, 'grant')}. "
            "People with such a grant get no rows through it, and what they built on the table isn't current. "
            "Share the table again with a filter that works, in its settings.",
        )
