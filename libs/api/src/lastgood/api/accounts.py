"""People, their tokens, links and workspaces."""

from datetime import datetime

from lastgood.api.assets import NamedAsset
from lastgood.chassis.codes import OpenEnum
from lastgood.chassis.identity import Role, TokenScope
from lastgood.chassis.schemas import Shape


class Token(Shape):
    id: str
    name: str
    created_at: datetime
    scope: TokenScope = TokenScope.ALL
    expires_at: datetime | None = None


class NewToken(Token):
    token: str


class TableLink(Shape):
    id: str
    name: str
    table_id: str
    created_at: datetime
    created_by: str
    """Whose rights it reads with."""
    created_by_name: str
    expires_at: datetime | None = None
    """That of the token that made it."""


class NewTableLink(TableLink):
    url: str
    """Whoever has it can read the table. It is shown only this once."""


class SignInState(OpenEnum):
    PASSWORD = "password"
    INVITED = "invited"
    """They have no password, and have yet to sign in."""
    PROVIDER = "provider"
    """They have no password, and sign in through the OpenID provider."""
    LOCKED = "locked"
    """Since a restore, until an admin invites them or sets their password."""


class User(Shape):
    id: str
    email: str
    name: str
    role: Role
    active: bool
    sign_in: SignInState = SignInState.PASSWORD
    created_at: datetime


class Invitation(Shape):
    expires_at: datetime
    url: str | None
    """To pass on yourself, if it can't be counted on to go by email. It is shown only this once."""


class AddedUser(User):
    invitation: Invitation | None = None


class PasswordLink(Shape):
    """Between services: an invitation's or a reset's link, and whom it is for."""

    url: str
    email: str
    expires_at: datetime


class LinkHolder(User):
    """Between services: whose invitation or reset was opened."""

    has_provider: bool = False
    """Theirs is the organization that an OpenID provider would serve."""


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
    widened: list[NamedAsset] = []
    """Those that were built through the giver's row filter, and take in other rows as the heir's."""


class RoleRights(Shape):
    role: Role
    download_tables: bool


class Workspace(Shape):
    id: str
    name: str
    is_default: bool
    member_ids: list[str]
