"""A stored file of a table's current version is lost or damaged."""

from collections.abc import Sequence

from lastgood.api.notices import Affected
from lastgood.assets.schemas import Asset, AssetKind
from lastgood.events.contracts import TableDamaged, TableNoLongerDamaged
from lastgood.notify.kinds.kind import Kind, Over, Reports, Sight, Trouble, Wording


class FileDamaged(Kind):
    name = "file_damaged"
    label = "Damaged file"
    goes_to = "the table's owner and the organization's admins"
    episodes_at = "/damage-episodes"
    tells_admins = True
    recovery = "{name} no longer has a damaged file"

    in_rows: bool

    @classmethod
    def reports(cls) -> Reports:
        return {
            TableDamaged: lambda event: Trouble(cls.model_validate(event), event.episode, event.sequence),
            TableNoLongerDamaged: lambda event: Over(event.episode),
        }

    def affected(self, downstream: Sequence[Asset]) -> list[Affected]:
        reported = (AssetKind.KPI, AssetKind.DASHBOARD, AssetKind.PROJECT)
        return [Affected(id=each.id) for each in downstream if self.in_rows and each.kind in reported]

    def wording(self, sight: Sight) -> Wording:
        harm = (
            "Its rows can't be read, and nothing that rests on them is current."
            if self.in_rows
            else "The file is one that is kept beside its rows, such as its upload or its kept-aside rows."
        )
        return Wording(
            title=f"{sight.name} has a lost or damaged file",
            summary=f"A stored file of {sight.name} is missing, or isn't as it was written. {harm} "
            "Load, build or run it again, or have the server's operator put the file back from a backup. "
            "The server's log names the file.",
            affected_heading="Not current",
        )
