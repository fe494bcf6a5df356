"""What a result was built from, and how far it can be trusted."""

from datetime import datetime
from enum import StrEnum

from lastgood.assets.schemas import AssetKind
from lastgood.chassis.schemas import Shape


class State(StrEnum):
    """From best to worst."""

    CURRENT = "current"
    SUSPECTED = "suspected"
    SHORT = "short"
    STALE = "stale"

    @classmethod
    def _missing_(cls, value: object) -> "State":
        """A later version's state must not pass for current."""
        return cls.SUSPECTED


class Cause(Shape):
    code: str
    state: State
    asset_id: str | None
    """Where the trouble lies. Null, like its name and its path, for an asset that you can't open."""
    asset_name: str | None
    asset_path: str | None
    rows: int | None
    message: str


class Trust(Shape):
    state: State
    causes: list[Cause]
    """The worst first."""


class AssetTrust(Trust):
    asset_id: str


class InputVersion(Shape):
    id: str
    kind: AssetKind
    name: str
    version: int
    direct: bool
    """False for a table that is read through a view."""
    row_filtered: bool = False
    """It was read through a row filter, so only some of its rows count."""


class Receipt(Shape):
    data_as_of: datetime | None
    """The oldest of the times at which the rows of each table behind it last changed, but for static tables."""
    inputs: list[InputVersion]
    hidden_inputs: int
    """How many more there are that you can't open."""
    trust: Trust
