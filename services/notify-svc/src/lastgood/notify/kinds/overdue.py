"""Nothing new has come to a table for well past its rhythm."""

from collections.abc import Sequence
from datetime import datetime

from lastgood.api.notices import Affected
from lastgood.assets.schemas import Asset, AssetKind
from lastgood.chassis.words import counted
from lastgood.events.contracts import TableNoLongerOverdue, TableOverdue
from lastgood.notify.kinds.kind import Kind, Over, Reports, Sight, Tie, Trouble, Wording, owners
from lastgood.notify.phrases import moment


class Overdue(Kind):
    name = "overdue"
    label = "Overdue"
    goes_to = "whoever owns the table, or a KPI or project downstream, or the admins in place of a deactivated owner"
    reminds = True
    episodes_at = "/overdue-episodes"
    needs_asset = False
    recovery = "{name} is no longer overdue"

    changed_at: datetime
    checked_at: datetime
    rhythm: str
    is_stated: bool
    other_ids: list[str] = []

    @classmethod
    def reports(cls) -> Reports:
        return {
            TableOverdue: lambda event: Trouble(
                cls.model_validate(event), event.episode, event.sequence, event.due_at
            ),
            TableNoLongerOverdue: lambda event: Over(event.episode),
        }

    def also_about(self) -> Sequence[str]:
        return self.other_ids

    def audience(self, asset: Asset, downstream: Sequence[Asset]) -> list[Tie]:
        others = [each for each in downstream if each.id in self.other_ids]
        return [
            Tie(asset.owner_id, f"owns the {asset.kind.label}", passes_to_admins=True),
            *(
                Tie(each.owner_id, "owns a table that stopped with it", passes_to_admins=True)
                for each in others
            ),
            *owners(downstream, AssetKind.KPI, AssetKind.PROJECT),
        ]

    def affected(self, downstream: Sequence[Asset]) -> list[Affected]:
        reported = (AssetKind.KPI, AssetKind.DASHBOARD, AssetKind.PROJECT)
        return [
            Affected(id=each.id) for each in downstream if each.kind in reported or each.id in self.other_ids
        ]

    def wording(self, sight: Sight) -> Wording:
        name = sight.name or "A table that you can't open"
        summary = f"{name} has had nothing new since {moment(self.changed_at)}."
        if self.other_ids:
            summary += f" {counted(len(self.other_ids), 'other table')} of the same feed stopped with it."
        if sight.name:
            summary += f" New rows {'are expected' if self.is_stated else 'have been coming'} {self.rhythm}."
            if self.checked_at > self.changed_at:
                summary += f" It was read again on {moment(self.checked_at)}, and no row had changed."
            summary += " Check what feeds it. If this is as it should be, change its rhythm or mark it static in its Guard."
        return Wording(title=f"{name} is overdue", summary=summary, affected_heading="Showing old data")
