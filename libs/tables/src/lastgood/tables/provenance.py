"""What a version was made from, all the way to the top. It never changes, so a receipt can't drift from its number."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal

from lastgood.chassis.assets import AssetKind, Reliance
from lastgood.chassis.shapes import Shape


class Origin(Shape):
    id: str
    kind: AssetKind
    version: int


class Flaw(Shape):
    """Something that was wrong with a table when it was loaded."""

    asset_id: str
    code: Literal["rows_kept_aside", "records_rejected", "not_checked", "column_lost", "filter_column_gone"]
    rows: int | None = None


class Provenance(Shape):
    inputs: list[Origin] = []
    origins: list[Origin] = []
    """The inputs, their inputs, and so on."""
    flaws: list[Flaw] = []
    reliances: list[Reliance] = []
    """The access that each builder had. The version can be read only while all of it holds."""
    data_as_of: datetime | None = None
    """When the oldest data behind it was loaded. None means when this version was made."""


def built_from(
    inputs: Sequence[tuple[Origin, Provenance, datetime]], reliances: Iterable[Reliance]
) -> Provenance:
    """Each input comes with its own provenance and the time that its data is from."""
    direct = [origin for origin, _, _ in inputs]
    above = [provenance for _, provenance, _ in inputs]
    return Provenance(
        inputs=list(dict.fromkeys(direct)),
        origins=list(dict.fromkeys([*direct, *(origin for each in above for origin in each.origins)])),
        flaws=list(dict.fromkeys(flaw for each in above for flaw in each.flaws)),
        reliances=list(
            dict.fromkeys([*reliances, *(reliance for each in above for reliance in each.reliances)])
        ),
        data_as_of=min((as_of for _, _, as_of in inputs), default=None),
    )


def is_mixed(provenance: Provenance) -> bool:
    """True when two paths lead to different versions of one table."""
    return len({origin.id for origin in provenance.origins}) < len(provenance.origins)
