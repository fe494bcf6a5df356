"""People, their tokens and their workspaces."""

from datetime import datetime

from lastgood.api.assets import NamedAsset
from lastgood.chassis.codes import OpenEnum
from lastgood.chassis.identity import Role
from lastgood.chassis.schemas import Shape


class Token(Shape):
    id: str
    name: str
    created_at: datetime


class NewToken(Token):
    token: str


class User(Shape):
    id: str
    email: str
    name: str
    role: Role
    active: bool
    created_at: datetime


class Lack(OpenEnum):
    CLOSED = "closed"
    """They can't open the input, so the asset can't be built, run or shown in full."""
    FILTERED = "filtered"
    """They can read only some of its rows, so the asset is built from those."""
    UNGUARDED = "unguarded"
    """They can't edit the table, so the KPI no longer holds its loads."""


class Gap(Shape):
    """Access that an asset needs, and that its new owner doesn't have."""

    asset: NamedAsset
    input: NamedAsset
    lack: Lack


class HandOver(Shape):
    to_user_id: str
    assets: list[NamedAsset]
    gaps: list[Gap]


class RoleRights(Shape):
    role: Role
    download_tables: bool


class Workspace(Shape):
    id: str
    name: str
    is_default: bool
    member_ids: list[str]
