"""Catalog's internal API: what an asset is, and what a person may do with it."""

from collections.abc import Collection
from datetime import datetime
from enum import StrEnum
from typing import Any

from lastgood.chassis.errors import Forbidden, NotFound
from lastgood.chassis.identity import Person
from lastgood.chassis.peers import Peers
from lastgood.chassis.shapes import Body, Name, Page, Shape


class AssetKind(StrEnum):
    SOURCE = "source"

    @property
    def service(self) -> str:
        return _OWNING_SERVICE[self]

    @property
    def is_table(self) -> bool:
        return self in _TABLES


_OWNING_SERVICE = {AssetKind.SOURCE: "ingest"}
_TABLES = {AssetKind.SOURCE}


class Level(StrEnum):
    VIEW = "view"
    EDIT = "edit"


class Asset(Shape):
    id: str
    kind: AssetKind
    name: str
    organization_id: str
    workspace_id: str
    owner_id: str
    owner_name: str
    created_at: datetime


class Rights(Shape):
    edit: bool
    manage: bool
    whole_table: bool
    download: bool


class AssetView(Shape):
    """What the API says about any asset."""

    id: str
    kind: AssetKind
    name: str
    workspace_id: str
    owner_id: str
    owner_name: str
    created_at: datetime
    rights: Rights
    """The caller's."""


class Access(Shape):
    """An asset that a person can open, and how far."""

    asset: Asset
    level: Level
    manages: bool
    """The owner or an admin."""
    row_filters: list[str] | None
    """None for the whole table. Otherwise a row is visible if it passes any of these."""

    @property
    def is_whole(self) -> bool:
        return self.row_filters is None

    @property
    def can_edit(self) -> bool:
        """Someone who sees part of a table can't overwrite or share the rest."""
        return self.level is Level.EDIT and self.is_whole

    def as_view(self, person: Person) -> dict[str, Any]:
        """The fields of an AssetView."""
        rights = Rights(
            edit=self.can_edit,
            manage=self.manages,
            whole_table=self.is_whole,
            download=person.download_tables,
        )
        return dict(self.asset) | {"rights": rights}

    def require_whole(self) -> None:
        if not self.is_whole:
            raise Forbidden(
                "row_filtered",
                f"This needs access to the whole of {self.asset.name}, and yours has a row filter.",
            )

    def require_edit(self) -> None:
        if self.level is not Level.EDIT:
            raise Forbidden("read_only", f"You can read {self.asset.name} but not change it.")
        self.require_whole()

    def require_manage(self) -> None:
        if not self.manages:
            raise Forbidden("owner_only", f"Only the owner of {self.asset.name} or an admin can do this.")


class AssetIds(Shape):
    ids: list[str]


class AccessQuestion(Shape):
    user_id: str
    ids: list[str]


class NamesQuestion(Shape):
    user_id: str
    workspace_id: str | None
    names: list[str]


class ListQuestion(Shape):
    user_id: str
    kinds: list[AssetKind]
    workspace_id: str | None = None
    search: str | None = None
    cursor: str | None = None
    limit: int


class Accesses(Shape):
    found: dict[str, Access]
    """By the id or name that was asked for. What the person can't open is left out."""


class Reservation(Shape):
    user_id: str
    id: str
    kind: AssetKind
    name: str
    workspace_id: str | None


class AssetChanges(Body):
    """What can be changed about any asset. Moving it or handing it over is for its owner or an admin."""

    name: Name | None = None
    workspace_id: str | None = None
    owner_id: str | None = None


class Amendment(Shape):
    user_id: str
    id: str
    name: str | None
    workspace_id: str | None
    owner_id: str | None


class Existence(Shape):
    """An owning service's answer about some ids. One in neither list was never committed."""

    live: list[str]
    deleted: list[str]


class Catalog:
    """When catalog can't answer, each of these raises Unavailable: unchecked rights are no rights."""

    def __init__(self, peers: Peers) -> None:
        self._peers = peers

    async def open(self, person: Person, asset_id: str, kind: AssetKind | None = None) -> Access:
        access = (await self.accesses(person.id, [asset_id])).get(asset_id)
        if access is None or kind not in (None, access.asset.kind):
            raise NotFound(kind or "asset")
        return access

    async def accesses(self, user_id: str, ids: Collection[str]) -> dict[str, Access]:
        if not ids:
            return {}
        question = AccessQuestion(user_id=user_id, ids=list(ids))
        return (await self._peers.ask("catalog", "/access", question, Accesses)).found

    async def tables_named(
        self, user_id: str, workspace_id: str | None, names: Collection[str]
    ) -> dict[str, Access]:
        if not names:
            return {}
        question = NamesQuestion(user_id=user_id, workspace_id=workspace_id, names=list(names))
        return (await self._peers.ask("catalog", "/names", question, Accesses)).found

    async def page(self, question: ListQuestion) -> Page[Access]:
        return await self._peers.ask("catalog", "/list", question, Page[Access])

    async def reserve(
        self, user_id: str, asset_id: str, kind: AssetKind, name: str, workspace_id: str | None
    ) -> Access:
        """Take a name for an id chosen beforehand, so the call can be repeated. The asset exists only
        once its owning service commits it; until then nobody is shown it."""
        reservation = Reservation(
            user_id=user_id, id=asset_id, kind=kind, name=name, workspace_id=workspace_id
        )
        return await self._peers.ask("catalog", "/reserve", reservation, Access)

    async def amend(self, person: Person, asset_id: str, changes: AssetChanges) -> Access:
        amendment = Amendment(
            user_id=person.id,
            id=asset_id,
            name=changes.name,
            workspace_id=changes.workspace_id,
            owner_id=changes.owner_id,
        )
        return await self._peers.ask("catalog", "/amend", amendment, Access)
