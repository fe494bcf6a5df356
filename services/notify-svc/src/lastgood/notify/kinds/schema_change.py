"""A load removed a column, or changed its type so that readers can break."""

from collections.abc import Sequence
from datetime import datetime

from lastgood.api.notices import Affected, Detail
from lastgood.assets.schemas import Asset, AssetKind
from lastgood.chassis.words import counted
from lastgood.events.contracts import ColumnUse, RenameGuess, Retyped, SchemaBreaking, SchemaResolved
from lastgood.notify.kinds.kind import Kind, Over, Reports, Sight, Tie, Trouble, Wording, owners
from lastgood.notify.phrases import moment, one_line


class SchemaChange(Kind):
    name = "schema_change"
    label = "Schema change"
    goes_to = "whoever owns the source, its connector or a view or project downstream, or uploaded the file"
    recovery = "{name} has its columns back, or what their change broke is mended"

    changed_at: datetime
    requested_by: str | None
    connector_owner_id: str | None = None
    removed: list[str]
    added: list[str]
    retyped: list[Retyped]
    rename_guesses: list[RenameGuess]
    unlisted_columns: int
    uses: list[ColumnUse]

    @classmethod
    def reports(cls) -> Reports:
        return {SchemaBreaking: cls._begun, SchemaResolved: lambda event: Over(event.version, alone=True)}

    @classmethod
    def _begun(cls, event: SchemaBreaking) -> Trouble | None:
        if event.is_undo:
            return None
        return Trouble(
            cls.model_validate(event), event.version, event.version, event.changed_at, event.fingerprint
        )

    def audience(self, asset: Asset, downstream: Sequence[Asset]) -> list[Tie]:
        loader = [Tie(self.requested_by, "ran the load")] if self.requested_by else []
        if self.connector_owner_id:
            loader = [Tie(self.connector_owner_id, "owns its connector")]
        return [
            Tie(asset.owner_id, "owns the source"),
            *loader,
            *owners(downstream, AssetKind.VIEW, AssetKind.PROJECT),
        ]

    def affected(self, downstream: Sequence[Asset]) -> list[Affected]:
        """Those that use a changed column come first."""
        uses = {
            use.asset_id: Affected(
                id=use.asset_id, uses_changed_column=use.uses_changed_column, evidence=use.evidence
            )
            for use in self.uses
        }
        found = [uses.get(each.id) or Affected(id=each.id) for each in downstream]
        return sorted(found, key=lambda each: not each.uses_changed_column)

    def wording(self, sight: Sight) -> Wording:
        lists = {
            "Removed": self.removed,
            "Retyped": [f"{each.name} ({each.from_} → {each.to})" for each in self.retyped],
            "Added": self.added,
            "Possible rename (a guess)": [f"{each.from_} → {each.to}" for each in self.rename_guesses],
            "Not listed": [counted(self.unlisted_columns, "more changed column")]
            if self.unlisted_columns
            else [],
        }
        return Wording(
            title=f"The columns of {sight.name} changed",
            summary=f"A load on {moment(self.changed_at)} changed {sight.name} "
            "in a way that can break what reads it.",
            details=[
                Detail(label=label, text=one_line(", ".join(names)))
                for label, names in lists.items()
                if names
            ],
        )
