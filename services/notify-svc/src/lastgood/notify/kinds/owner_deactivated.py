"""A deactivated person still owns assets, which nobody looks after until an admin hands them over."""

from collections.abc import Sequence

from lastgood.api.notices import Affected, Detail
from lastgood.assets.schemas import Asset
from lastgood.chassis.words import counted
from lastgood.events import contracts
from lastgood.notify.kinds.kind import Kind, Over, Reports, Sight, Trouble, Wording
from lastgood.notify.phrases import listed

_MOST_NAMED = 20


class OwnerDeactivated(Kind):
    name = "owner_deactivated"
    label = "Owner deactivated"
    goes_to = "the organization's admins"
    episodes_at = "/episodes"
    reported_by = "catalog"
    is_about_person = True
    needs_asset = False
    recovery = "{name} is active again, or no longer owns anything"

    guarded_kpi_ids: set[str]

    @classmethod
    def reports(cls) -> Reports:
        return {
            contracts.OwnerDeactivated: lambda event: Trouble(
                cls.model_validate(event), event.episode, event.sequence
            ),
            contracts.OwnerCleared: lambda event: Over(event.episode),
        }

    def affected(self, downstream: Sequence[Asset]) -> list[Affected]:
        guarded_first = sorted(downstream, key=lambda each: each.id not in self.guarded_kpi_ids)
        return [Affected(id=each.id) for each in guarded_first]

    def wording(self, sight: Sight) -> Wording:
        guarded = [each.name for each in sight.items if each.id in self.guarded_kpi_ids]
        if len(guarded) > _MOST_NAMED:
            guarded[_MOST_NAMED:] = [f"{len(guarded) - _MOST_NAMED:,} more"]
        owned = counted(len(sight.items) + sight.hidden_count, "asset")
        return Wording(
            title=f"{sight.name} is deactivated and still owns assets",
            summary=f"{sight.name} is deactivated and still owns {owned}. "
            "Hand them over in Settings, or delete them.",
            details=[Detail(label="Guarded KPIs", text=listed(guarded))] if guarded else [],
            affected_heading="Still owned",
        )
