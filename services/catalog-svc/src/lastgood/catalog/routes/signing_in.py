"""The ways to a session, for the front door's pages, and the links that notify emails."""

from datetime import timedelta

from lastgood.api.accounts import LinkHolder, NewToken, PasswordLink
from lastgood.assets.context import Context
from lastgood.assets.routing import Ctx
from lastgood.catalog.accounts import credentials, invitations, password_links, people, single_sign_on
from lastgood.catalog.accounts.passwords import NewPassword
from lastgood.catalog.accounts.people import Email
from lastgood.catalog.accounts.sign_in import check_password
from lastgood.catalog.routes.tokens import Password
from lastgood.chassis.http.routing import internal_router
from lastgood.chassis.schemas import Body, Name

router = internal_router()


class SignIn(Password):
    address: str


class VerifiedPerson(Body):
    email: Email
    name: Name


class LinkSecret(Body):
    secret: str


class ChosenPassword(LinkSecret):
    password: NewPassword


@router.post("/sign-in")
async def sign_in(request: SignIn, context: Ctx) -> NewToken:
    return await _session(
        context, await check_password(context, request.email, request.password, request.address)
    )


@router.post("/sign-in/provider")
async def sign_in_by_provider(person: VerifiedPerson, context: Ctx) -> NewToken:
    return await _session(context, await single_sign_on.admit(context, person.email, person.name))


@router.post("/sign-in/link")
async def sign_in_by_link(chosen: ChosenPassword, context: Ctx) -> NewToken:
    return await _session(context, await invitations.set_password(context, chosen.secret, chosen.password))


@router.post("/password-links/holder")
async def holder_of_link(asked: LinkSecret, context: Ctx) -> LinkHolder:
    async with context.db.read() as db:
        link = await password_links.by_secret(db, asked.secret, context.clock())
        person = await people.get(db, link.organization_id, link.user_id)
        served = await single_sign_on.served_organization(context, db)
    return LinkHolder(**dict(person), has_provider=served is not None and served.id == link.organization_id)


@router.post("/password-links/{link_id}/urls")
async def new_link_url(link_id: str, context: Ctx) -> PasswordLink:
    async with context.db.transaction() as tx:
        link = await password_links.by_id(tx, link_id, context.clock())
        url = await password_links.new_url(context, tx, link_id)
    return PasswordLink(url=url, email=link.email, expires_at=link.expires_at)


async def _session(context: Context, user_id: str) -> NewToken:
    now = context.clock()
    expires_at = now + timedelta(seconds=context.settings.session_seconds)
    async with context.db.transaction() as tx:
        return await credentials.issue(tx, user_id, "page", "Session", now, expires_at=expires_at)
