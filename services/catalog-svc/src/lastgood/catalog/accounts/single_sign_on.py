"""Who signs in with an address that the OpenID provider has verified. The front door talks to the provider."""

import sqlalchemy as sa

from lastgood.assets.context import Context
from lastgood.catalog.accounts import password_links, passwords, people
from lastgood.catalog.activity import log
from lastgood.catalog.storage import organizations, users
from lastgood.chassis.db.database import Reader, Row, Transaction
from lastgood.chassis.errors import Forbidden
from lastgood.chassis.identity import Role
from lastgood.events.activity import Action

_FIRST = sa.select(users.c.organization_id).where(users.c.is_first_admin).scalar_subquery()


async def served_organization(context: Context, db: Reader) -> Row | None:
    return await db.first(organizations.select().filter_by(id=context.settings.oidc_organization or _FIRST))


async def admit(context: Context, email: str, name: str) -> str:
    """Returns the person's id. It serves one organization, since any other's admin could claim an unused address."""
    async with context.db.transaction() as tx:
        await tx.lock(f"single sign-on {email}")
        home = await served_organization(context, tx)
        if home is None:
            raise Forbidden("no_such_organization", "LASTGOOD_OIDC_ORGANIZATION names no organization.")
        user = await tx.first(users.select().filter_by(email=email))
        if user is None:
            return await _join(context, tx, home, email, name)
        if user.organization_id != home.id:
            raise Forbidden(
                "other_organization",
                "Your address belongs to an organization that doesn't use this provider.",
            )
        if not user.active:
            raise Forbidden("account_deactivated", "Your account is deactivated. Ask an admin.")
        if user.password_hash == passwords.LOCKED:
            raise Forbidden(
                "account_locked", "Your account is locked since a restore. Ask an admin for an invitation."
            )
        if user.password_hash == passwords.INVITED:
            await _accept_invitation(context, tx, user.organization_id, user.id)
        return str(user.id)


async def _accept_invitation(context: Context, tx: Transaction, organization_id: str, user_id: str) -> None:
    await tx.lock(organization_id)
    still_invited = users.update().filter_by(id=user_id, password_hash=passwords.INVITED)
    if await tx.run(still_invited.values(password_hash=passwords.PROVIDER)):
        await password_links.end(tx, user_id)
        await log.about_person(context, tx, user_id, user_id, Action.PERSON_JOINED)


async def _join(context: Context, tx: Transaction, home: Row, email: str, name: str) -> str:
    if email.rpartition("@")[2] not in map(str.lower, context.settings.oidc_new_account_domains):
        raise Forbidden("no_account", f"{email} has no account here. Ask an admin for an invitation.")
    fields = {"email": email, "name": name, "role": Role.VIEWER, "password_hash": passwords.PROVIDER}
    user = await people.add(tx, home.id, {home.default_workspace_id}, context.clock(), **fields)
    await log.about_person(context, tx, user.id, user.id, Action.PERSON_JOINED)
    return user.id
