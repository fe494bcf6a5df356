"""What every kind of asset has: grants, lineage, dependents and counts."""

from typing import Literal

from lastgood.assets.schemas import AssetKind, Edge, Level
from lastgood.chassis.schemas import Shape


class Grant(Shape):
    grantee_id: str
    grantee_kind: Literal["person", "workspace"]
    grantee_name: str
    level: Level
    row_filter: str | None
    row_filter_fails: bool = False
    """It doesn't work on the table's current rows, so its grantee gets none."""


class LineageNode(Shape):
    id: str
    """For an asset that you can't open this is a made-up label, and the rest is null."""
    kind: AssetKind | None = None
    name: str | None = None


class Lineage(Shape):
    nodes: list[LineageNode]
    edges: list[Edge]


class NamedAsset(Shape):
    id: str
    kind: AssetKind
    name: str


class Dependent(NamedAsset):
    owner_id: str
    owner_name: str
    guarded: bool
    """It is a KPI with a `maxChangePercent`."""
    has_check: bool = False
    """A check on it reads the table, and would stop working."""


class Dependents(Shape):
    items: list[Dependent]
    """Those that you can open, the guarded KPIs first."""
    hidden: int
    """How many more you can't open."""
    hidden_guarded: int
    """How many of those are guarded KPIs."""
    bypasses: list[str] = []
    """Where less access would leave someone a row filter, what would go on showing them the rows that it hides."""


class AssetCounts(Shape):
    by_kind: dict[AssetKind, int]
