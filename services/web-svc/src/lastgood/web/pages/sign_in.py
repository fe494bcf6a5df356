"""Signing in and out: by password, through the OpenID provider, or by an invitation's or a reset's link."""

import re
import secrets
from datetime import datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Request, Response

from lastgood.api.accounts import LinkHolder
from lastgood.api.deliveries import Channels
from lastgood.assets.context import BareContext
from lastgood.chassis.errors import Forbidden, Problem, Unavailable
from lastgood.chassis.http.routing import part
from lastgood.web import openid
from lastgood.web.display.refusals import for_a_form
from lastgood.web.gateway import Gateway, Inward, client_address
from lastgood.web.pages.forms import Text
from lastgood.web.rate_limits import Anonymous
from lastgood.web.visits import (
    SESSION_COOKIE,
    Site,
    Visit,
    csrf_token,
    redirect,
    render,
    require_csrf,
    set_cookie,
)

router = APIRouter()

Provider = Annotated[openid.Provider, part(openid.Provider)]

# Before there is a session, the CSRF token is tied to this instead.
_VISITOR_COOKIE = "lastgood_visitor"
_AWAY_SECONDS = 600
_LONGEST_NEXT = 1000


class _Away(openid.Challenge):
    """A browser that has gone to the provider. It carries this, sealed, so any replica can take it back."""

    next: str
    until: datetime


@router.get("/login", dependencies=[Anonymous])
async def sign_in_form(request: Request, site: Site, next: str = "/") -> Response:
    return _show(request, site, "form", next=next)


@router.post("/login", dependencies=[Anonymous])
async def sign_in(
    request: Request, site: Site, gateway: Inward, email: Text = "", password: Text = "", next: Text = "/"
) -> Response:
    await _require_visitor(request, site)
    attempt = {"email": email, "password": password, "address": client_address(request)}
    try:
        return await _enter(request, gateway, "/internal/sign-in", attempt, next)
    except Problem as problem:
        return _show(request, site, "form", problem, next=next, email=email)


@router.get("/login/oidc", dependencies=[Anonymous])
async def go_to_provider(request: Request, site: Site, provider: Provider, next: str = "/") -> Response:
    try:
        url, challenge = await provider.begin()
    except Problem as problem:
        return _show(request, site, "form", problem, next=next)
    until = site.clock() + timedelta(seconds=_AWAY_SECONDS)
    away = _Away(**dict(challenge), next=_own(next) if len(next) <= _LONGEST_NEXT else "/", until=until)
    response, sealed = redirect(request, url), site.keys.seal(away.model_dump_json())
    set_cookie(request, response, _away_cookie(away.state), sealed, _AWAY_SECONDS, openid.CALLBACK)
    return response


@router.get(openid.CALLBACK, dependencies=[Anonymous])
async def return_from_provider(
    request: Request,
    site: Site,
    gateway: Inward,
    provider: Provider,
    state: str = "",
    code: str = "",
    error: str = "",
) -> Response:
    away = _away(request, site, state)
    try:
        if error:
            raise openid.refusal(error)
        if away is None:
            raise Forbidden(
                "sign_in_not_begun",
                "This sign-in has been used, has expired or wasn't begun in this browser. Try again.",
            )
        email, name = await provider.identify(away, code)
        person = {"email": email, "name": name}
        response = await _enter(request, gateway, "/internal/sign-in/provider", person, away.next)
    except Problem as problem:
        response = _show(request, site, "form", problem, next=away.next if away else "/")
    if away:
        response.delete_cookie(_away_cookie(state), openid.CALLBACK)
    return response


@router.get("/login/reset", dependencies=[Anonymous])
async def reset_form(request: Request, site: Site, gateway: Inward) -> Response:
    try:
        is_email_on = Channels.model_validate(
            await gateway.peers.call("notify", "GET", "/internal/channels")
        ).email
    except Unavailable:
        is_email_on = True
    return _show(request, site, "reset", is_email_on=is_email_on, is_sent="sent" in request.query_params)


@router.post("/login/reset", dependencies=[Anonymous])
async def request_reset(request: Request, site: Site, gateway: Inward, email: Text = "") -> Response:
    await _require_visitor(request, site)
    try:
        await gateway.peers.call("catalog", "POST", "/api/v1/password-resets", {"email": email})
    except Problem as problem:
        return _show(request, site, "reset", problem, is_email_on=True, is_sent=False, email=email)
    return redirect(request, "/login/reset?sent")


@router.get("/login/password", dependencies=[Anonymous])
async def link_form(request: Request, site: Site) -> Response:
    """The secret is in the fragment, so the page's script posts it."""
    return _show(request, site, "link")


@router.post("/login/link", dependencies=[Anonymous])
async def password_form(request: Request, site: Site, gateway: Inward, link: Text = "") -> Response:
    """It only reads, since mail scanners open links."""
    await _require_visitor(request, site)
    return await _show_link(request, site, gateway, link.rpartition("token=")[2].strip())


@router.post("/login/password", dependencies=[Anonymous])
async def set_password(
    request: Request, site: Site, gateway: Inward, token: Text = "", password: Text = ""
) -> Response:
    await _require_visitor(request, site)
    try:
        return await _enter(
            request, gateway, "/internal/sign-in/link", {"secret": token, "password": password}
        )
    except Problem as problem:
        return await _show_link(request, site, gateway, token, problem)


@router.post("/logout")
async def sign_out(visit: Visit) -> Response:
    await visit.gateway.peers.call(
        "catalog", "POST", "/internal/sign-out", {"secret": visit.request.cookies[SESSION_COOKIE]}
    )
    response = visit.go("/login")
    response.delete_cookie(SESSION_COOKIE)
    return response


async def _enter(request: Request, gateway: Gateway, way: str, proof: object, next: str = "/") -> Response:
    session = await gateway.peers.call("catalog", "POST", way, proof)
    response = redirect(request, _own(next))
    set_cookie(request, response, SESSION_COOKIE, session["token"])
    return response


async def _show_link(
    request: Request, site: BareContext, gateway: Gateway, token: str, refusal: Problem | None = None
) -> Response:
    try:
        holder = await gateway.peers.call(
            "catalog", "POST", "/internal/password-links/holder", {"secret": token}
        )
    except Unavailable:
        raise
    except Problem as problem:
        return _show(request, site, "ended", problem)
    return _show(request, site, "password", refusal, token=token, person=LinkHolder.model_validate(holder))


def _show(
    request: Request, site: BareContext, page: str, problem: Problem | None = None, **values: object
) -> Response:
    visitor, settings = _visitor(request), site.settings
    common = {
        "csrf": csrf_token(site, visitor),
        "error": problem and for_a_form(problem).message,
        "email": "",
        # The cookie must be set on the host that the provider sends people back to.
        "provider_url": settings.oidc_issuer and f"{settings.address}/login/oidc",
    }
    response = render(request, f"sign_in/{page}.html", problem.status if problem else 200, **common | values)
    set_cookie(request, response, _VISITOR_COOKIE, visitor)
    return response


async def _require_visitor(request: Request, site: BareContext) -> None:
    await require_csrf(request, csrf_token(site, _visitor(request)))


def _visitor(request: Request) -> str:
    return request.cookies.get(_VISITOR_COOKIE) or secrets.token_urlsafe(24)


def _own(path: str) -> str:
    """Browsers read //host and /\\host as other sites."""
    return path if re.fullmatch(r"/(?![/\\])[!-~]*", path) else "/"


def _away_cookie(state: str) -> str:
    """One for each sign-in, so that two tabs can be away at once."""
    return f"lastgood_oidc_{state}"


def _away(request: Request, site: BareContext, state: str) -> _Away | None:
    sealed = request.cookies.get(_away_cookie(state), "")
    if not (sealed.isascii() and site.keys.opens(sealed)):
        return None
    try:
        away = _Away.model_validate_json(site.keys.unseal(sealed))
    except ValueError:
        return None
    return away if away.state == state and site.clock() < away.until else None
