"""A change of someone's access has left them with a row filter that something shared with them bypasses."""

from collections.abc import Sequence

from lastgood.api.notices import Affected, Detail
from lastgood.assets.schemas import Asset
from lastgood.events.contracts import RowFilterBypassed
from lastgood.notify.kinds.kind import Kind, Reports, Sight, Tie, Trouble, Wording
from lastgood.notify.kinds.row_filter import RowFilter, keepers
from lastgood.notify.phrases import listed


class FilterBypassed(Kind):
    name = "filter_bypassed"
    label = "Row filter bypassed"
    goes_to = RowFilter.goes_to

    set_by: list[str]
    grantees: list[str]
    shown_ids: list[str]

    @classmethod
    def reports(cls) -> Reports:
        return {
            RowFilterBypassed: lambda event: Trouble(
                cls.model_validate(event), event.number, event.number, fingerprint=str(event.number)
            )
        }

    def audience(self, asset: Asset, downstream: Sequence[Asset]) -> list[Tie]:
        return keepers(asset, self.set_by)

    def affected(self, downstream: Sequence[Asset]) -> list[Affected]:
        return [Affected(id=each.id) for each in downstream if each.id in self.shown_ids]

    def wording(self, sight: Sight) -> Wording:
        return Wording(
            title=f"A row filter on {sight.name} is bypassed",
            summary=f"After a change of access, someone reads {sight.name} only through a row filter, yet can open "
            "something built on it that shows the other rows. Unless that is meant, have it unshared or filtered too.",
            details=[Detail(label="The filter of", text=listed(self.grantees))],
            affected_heading="Shows the rows",
        )
