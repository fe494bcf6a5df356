"""A KPI went past a monitor's bound, or the monitor has no number to watch."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import Field

from lastgood.api.notices import Affected
from lastgood.assets.schemas import Asset, Reliance
from lastgood.events.contracts import MonitorBlind, MonitorCleared, MonitorCrossed
from lastgood.notify.kinds.kind import Kind, Over, Reports, Sight, Trouble, Wording
from lastgood.notify.phrases import moment


class Monitor(Kind):
    name = "monitor"
    label = "Monitor"
    goes_to = "whoever owns the monitor"
    episodes_at = "/episodes"
    needs_affected = True
    recovery = "{name} no longer reports that crossing"

    kpi_id: str
    cause: str | None = None
    """Why it has nothing to watch. The rest is of a crossing."""
    direction: Literal["above", "below"] | None = None
    bound: str | None = None
    value: str | None = None
    crossed_at: datetime | None = None
    built_with: list[Reliance] = Field([], alias="reliances")

    @classmethod
    def reports(cls) -> Reports:
        return {
            MonitorCrossed: lambda event: Trouble(
                cls.model_validate(event), event.episode, event.sequence, event.crossed_at
            ),
            MonitorBlind: lambda event: Trouble(
                cls.model_validate(event), event.episode, event.sequence, event.since
            ),
            MonitorCleared: lambda event: Over(event.episode),
        }

    def affected(self, downstream: Sequence[Asset]) -> list[Affected]:
        return [] if self.cause == "kpi_gone" else [Affected(id=self.kpi_id)]

    def reliances(self) -> set[Reliance]:
        return set(self.built_with)

    def recovered(self, name: str) -> str:
        return f"{name} has a number to watch again" if self.cause else super().recovered(name)

    def wording(self, sight: Sight) -> Wording:
        if self.crossed_at is None:
            gone = "has been deleted, or is no longer shared with the monitor's owner"
            why = gone if self.cause == "kpi_gone" else "is empty, or isn't a number"
            return Wording(
                title=f"The monitor {sight.name} has nothing to watch",
                summary=f"The KPI that it watches {why}, so it can't tell you when a bound is crossed.",
                affected_heading="Watching",
            )
        # The bound stays hidden with the value, since crossing it tells roughly what the value is.
        what = (
            f"{sight.items[0].name} was {self.value}, {self.direction} the bound of {self.bound},"
            if sight.items and self.reliances().isdisjoint(sight.lapsed)
            else f"The KPI that it watches went {self.direction} its bound"
        )
        return Wording(
            title=f"The monitor {sight.name} was crossed",
            summary=f"{what} on {moment(self.crossed_at)}.",
            affected_heading="Watching",
        )
