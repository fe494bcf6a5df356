"""What an unpublished load would do to a guarded KPI. View works it out, ingest keeps it, and notify tells it."""

from typing import Any

from lastgood.assets.schemas import Reliance
from lastgood.chassis.numbers import about, written
from lastgood.chassis.schemas import Shape

_NUMBERS = ("integer", "decimal", "float")


class KpiMove(Shape):
    id: str
    owner_id: str
    before: Any
    after: Any
    value_type: str | None
    change_percent: float | None
    max_change_percent: float
    moved: bool
    error: str | None = None
    """A clause to follow "because", if it fails on the new data."""
    reliances: list[Reliance] = []
    """The access that it is built with. Its values are shown only while all of that holds."""

    def sentence(self, name: str) -> str:
        limit = (
            f"may move by at most {written(self.max_change_percent)}%"
            if self.max_change_percent
            else "is locked"
        )
        return f"{self.change(name)}." if self.error else f"{self.change(name)}, and {limit}."

    def change(self, name: str) -> str:
        if self.error:
            return f"{name} is {self._written(self.before)}, and would fail because {self.error}"
        share = "" if self.change_percent is None else f" ({_percent(self.change_percent)})"
        return f"{name} would go from {self._written(self.before)} to {self._written(self.after)}{share}"

    def _written(self, value: Any) -> str:
        if value is None:
            return "empty"
        return written(value) if self.value_type in _NUMBERS else str(value)


def _percent(change: float) -> str:
    size = written(round(abs(change), 1)) if abs(change) >= 0.1 else about(abs(change))
    return f"{'-' if change < 0 else '+'}{size}%"
