"""Monitors and their bounds."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from lastgood.assets.schemas import AssetView
from lastgood.chassis.schemas import Editable, Shape

_PLACES = range(-38, 39)
# A zero has no digits to count, yet 0e-999999999 takes a gigabyte to write out.
Bound = Annotated[
    Decimal,
    Field(max_digits=38),
    AfterValidator(lambda bound: bound if bound.adjusted() in _PLACES else Decimal()),
]


Direction = Literal["above", "below"]


class Bounds(Shape):
    above: Bound | None
    below: Bound | None

    def crossed_by(self, value: Decimal) -> tuple[Direction, Decimal] | None:
        """A value that equals a bound has not crossed it."""
        if self.above is not None and value > self.above:
            return "above", self.above
        if self.below is not None and value < self.below:
            return "below", self.below
        return None


class Crossing(Shape):
    direction: Direction
    since: datetime


class Blindness(Shape):
    cause: Literal["kpi_empty", "kpi_gone"]
    """The KPI's value is empty or isn't a number; the KPI is deleted, or closed to the monitor's owner."""


class Monitor(Editable, Bounds, AssetView):
    kpi_id: str
    crossed: Crossing | None
    blind: Blindness | None = None
    """Why it has nothing to watch. Then `crossed` says nothing."""
