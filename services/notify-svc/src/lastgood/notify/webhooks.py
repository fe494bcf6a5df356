"""An organization's webhooks. A secret is shown once, when it is made, and stored sealed."""

import asyncio
import base64
import secrets
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Any

import httpx
import sqlalchemy as sa
from pydantic import AfterValidator, Field, StringConstraints

from lastgood.api.deliveries import Format, Webhook, WebhookEvent, WebhookWithSecret
from lastgood.assets.context import Context
from lastgood.assets.schemas import Create
from lastgood.chassis import edits
from lastgood.chassis.db.database import Reader, Row
from lastgood.chassis.errors import Conflict, NotFound, Problem
from lastgood.chassis.http.idempotency import IdempotentWrite
from lastgood.chassis.http.routing import Window
from lastgood.chassis.identity import Person
from lastgood.chassis.ids import new_id
from lastgood.chassis.schemas import Edit, Page, Shape, page_of
from lastgood.notify.delivery.addresses import Guard, PrivateAddress
from lastgood.notify.delivery.dispatch import Dispatch
from lastgood.notify.storage import deliveries, webhooks

MOST_PER_ORGANIZATION = 50
ROTATION_OVERLAP = timedelta(hours=24)
_RESOLVE_SECONDS = 3


def _postable(text: str) -> str:
    try:
        url = httpx.URL(text)
        # The resolver encodes the name in this way, and raises on an empty or overlong label.
        url.raw_host.decode().encode("idna")
    except (httpx.InvalidURL, UnicodeError):
        raise ValueError("this isn't a valid address") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("an address starts with https:// or http://, and names a host")
    if any(each.isspace() for each in text) or not 0 < (80 if url.port is None else url.port) < 65536:
        raise ValueError("this isn't a valid address")
    if url.userinfo:
        raise ValueError("an address can't hold a user name or password; verify the signature instead")
    return text


Url = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000), AfterValidator(_postable)]
Events = Annotated[
    list[WebhookEvent],
    Field(min_length=1, fail_fast=True),
    AfterValidator(lambda events: sorted(set(events))),
]


class NewWebhook(Create):
    """With a `workspaceId` it hears only of that workspace's assets."""

    url: Url
    events: Events = [WebhookEvent.FAILURE]
    format: Format = Format.STANDARD


class WebhookChanges(Edit):
    url: Url | None = None
    events: Events | None = None
    format: Format | None = None
    enabled: bool | None = None
    workspace_id: str | None = None
    """Null makes it hear of every workspace."""


class Sent(Shape):
    id: str


_LAST_STATUS = (
    sa.select(deliveries.c.status)
    .where(deliveries.c.recipient_id == webhooks.c.id)
    .order_by(deliveries.c.id.desc())
    .limit(1)
    .scalar_subquery()
)


class Webhooks:
    def __init__(self, context: Context, guard: Guard, dispatch: Dispatch) -> None:
        self._context = context
        self._guard = guard
        self._dispatch = dispatch

    async def create(self, admin: Person, wanted: NewWebhook, once: IdempotentWrite) -> WebhookWithSecret:
        await self._check(admin, wanted.url, wanted.workspace_id)
        webhook_id, secret = new_id("whk"), _new_secret()
        count = sa.select(sa.func.count()).where(webhooks.c.organization_id == admin.organization_id)
        async with self._context.db.transaction() as tx:
            await tx.lock(admin.organization_id)
            if await tx.value(count) >= MOST_PER_ORGANIZATION:
                raise Conflict(
                    "too_many_webhooks", f"An organization can have {MOST_PER_ORGANIZATION} webhooks."
                )
            await tx.insert(
                webhooks,
                id=webhook_id,
                organization_id=admin.organization_id,
                sealed_secret=self._context.keys.seal(secret),
                created_at=self._context.clock(),
                **self._columns(wanted.model_dump(by_alias=False)),
            )
            return await once.record(tx, self._with_secret(await _row(tx, admin, webhook_id), secret))

    async def page(self, admin: Person, window: Window) -> Page[Webhook]:
        query = _theirs(admin).where(webhooks.c.id > (window.cursor or "")).order_by(webhooks.c.id)
        async with self._context.db.read() as db:
            rows = await db.all(query.limit(window.limit + 1))
        return page_of([self._shown(row) for row in rows], window.limit, lambda each: each.id)

    async def get(self, admin: Person, webhook_id: str) -> Webhook:
        async with self._context.db.read() as db:
            return self._shown(await _row(db, admin, webhook_id))

    async def change(
        self, admin: Person, webhook_id: str, changes: WebhookChanges, once: IdempotentWrite
    ) -> Webhook:
        before = await self.get(admin, webhook_id)
        # What stays as it is isn't checked again: its workspace may have been deleted since.
        await self._check(
            admin,
            changes.url if changes.url != before.url else None,
            changes.workspace_id if changes.workspace_id != before.workspace_id else None,
        )
        values = self._columns(
            changes.model_dump(by_alias=False, exclude_none=True, exclude={"base_version"})
        )
        if "workspace_id" in changes.model_fields_set:
            values["workspace_id"] = changes.workspace_id
        async with self._context.db.transaction() as tx:
            await tx.lock(webhook_id)
            had = await self._parts(tx, admin, webhook_id)
            if values:
                await tx.run(webhooks.update().filter_by(id=webhook_id).values(values))
            await edits.record(
                tx, webhook_id, had, await self._parts(tx, admin, webhook_id), changes.base_version
            )
            return await once.record(tx, self._shown(await _row(tx, admin, webhook_id)))

    async def delete(self, admin: Person, webhook_id: str, once: IdempotentWrite) -> None:
        """Its deliveries stay in the log."""
        async with self._context.db.transaction() as tx:
            await _row(tx, admin, webhook_id)
            await tx.run(webhooks.delete().filter_by(id=webhook_id))
            await edits.forget(tx, webhook_id)
            await once.record(tx, None)

    async def rotate(self, admin: Person, webhook_id: str, once: IdempotentWrite) -> WebhookWithSecret:
        secret = _new_secret()
        rotate = webhooks.update().filter_by(id=webhook_id, organization_id=admin.organization_id)
        async with self._context.db.transaction() as tx:
            await tx.run(
                rotate.values(
                    sealed_secret=self._context.keys.seal(secret),
                    sealed_old_secret=webhooks.c.sealed_secret,
                    old_secret_until=self._context.clock() + ROTATION_OVERLAP,
                )
            )
            return await once.record(tx, self._with_secret(await _row(tx, admin, webhook_id), secret))

    async def test(self, admin: Person, webhook_id: str, once: IdempotentWrite) -> str:
        """Returns the delivery's id."""
        async with self._context.db.transaction() as tx:
            webhook = await _row(tx, admin, webhook_id)
            if not webhook.enabled:
                raise Conflict("webhook_off", "This webhook is off. Switch it on to send a test.")
            delivery_id = await self._dispatch.test(tx, webhook)
            await once.record(tx, Sent(id=delivery_id))
        return delivery_id

    async def _check(self, admin: Person, url: str | None, workspace_id: str | None) -> None:
        """Refusing a private address here is a courtesy. What counts is the check on each attempt."""
        if workspace_id is not None:
            found = await self._context.peers.call(
                "catalog", "GET", "/api/v1/workspaces?limit=10000", person=admin
            )
            if workspace_id not in {each["id"] for each in found["items"]}:
                raise NotFound("workspace")
        if url:
            try:
                with suppress(OSError):
                    async with asyncio.timeout(_RESOLVE_SECONDS):
                        await self._guard.reachable(httpx.URL(url).raw_host.decode())
            except PrivateAddress as refusal:
                raise Problem("private_address", str(refusal)) from None

    async def _parts(self, db: Reader, admin: Person, webhook_id: str) -> edits.Parts:
        shown = self._shown(await _row(db, admin, webhook_id))
        return shown.model_dump(include=WebhookChanges.model_fields.keys() - {"base_version"})

    def _columns(self, fields: dict[str, Any]) -> dict[str, Any]:
        if url := fields.pop("url", None):
            fields["sealed_url"] = self._context.keys.seal(url)
        return fields

    def _shown(self, row: Row) -> Webhook:
        url = self._context.keys.unseal(row.sealed_url)
        overlaps = row.old_secret_until and self._context.clock() < row.old_secret_until
        return Webhook.model_validate(
            row._asdict()
            | {
                "url": url,
                "host": httpx.URL(url).netloc.decode(),
                "old_secret_until": row.old_secret_until if overlaps else None,
            }
        )

    def _with_secret(self, row: Row, secret: str) -> WebhookWithSecret:
        return WebhookWithSecret(**dict(self._shown(row)), secret=secret)


def _new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def _theirs(admin: Person) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(webhooks, _LAST_STATUS.label("last_status"), edits.version_of(webhooks.c.id)).where(
        webhooks.c.organization_id == admin.organization_id
    )


async def _row(db: Reader, admin: Person, webhook_id: str) -> Row:
    if row := await db.first(_theirs(admin).where(webhooks.c.id == webhook_id)):
        return row
    raise NotFound("webhook")
