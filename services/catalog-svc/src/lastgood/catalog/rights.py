"""The rules for what one person may do with one asset."""

from collections.abc import Sequence
from dataclasses import dataclass

from lastgood.assets.schemas import Access, Asset, Level, Reliance
from lastgood.chassis.identity import Role


@dataclass(frozen=True)
class Holder:
    id: str
    organization_id: str
    role: Role


@dataclass(frozen=True)
class Grant:
    level: Level
    row_filter: str | None


def has_all_rights(holder: Holder, asset: Asset) -> bool:
    """No grant could give them more."""
    return holder.role is Role.ADMIN or asset.owner_id == holder.id


def access_to(asset: Asset, holder: Holder, grants: Sequence[Grant]) -> Access | None:
    """`grants` are those to the person and to their workspaces. Of several, the widest holds."""
    if asset.organization_id != holder.organization_id:
        return None
    owns = has_all_rights(holder, asset)
    if not owns and not grants:
        return None
    writes = holder.role is not Role.VIEWER
    edits = writes and (owns or any(grant.level is Level.EDIT for grant in grants))
    whole = owns or any(grant.row_filter is None for grant in grants)
    return Access(
        asset=asset,
        level=Level.EDIT if edits else Level.VIEW,
        manages=owns and writes,
        row_filters=None if whole else sorted({grant.row_filter for grant in grants if grant.row_filter}),
    )


def still_holds(reliance: Reliance, access: Access | None) -> bool:
    return access is not None and access.reliance(reliance.user_id).covers(reliance)


def is_wider(now: Access | None, before: Access | None) -> bool:
    if now is None or before is None:
        return now is not None
    return now.row_filters != before.row_filters and still_holds(before.reliance(""), now)
