"""Wires the front door together."""

from functools import partial

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.middleware import Middleware
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from lastgood.assets.context import BareContext
from lastgood.chassis.context import Service
from lastgood.chassis.settings import Settings
from lastgood.web import api, mcp_route, openid
from lastgood.web.admission import Admission
from lastgood.web.gateway import Gateway
from lastgood.web.headers import SecurityHeaders
from lastgood.web.pages import (
    activity,
    assets,
    connectors,
    dashboards,
    destinations,
    inbox,
    jobs,
    monitors,
    notices,
    overview,
    projects,
    query,
    schedules,
    senders,
    sign_in,
    sign_offs,
    steps,
)
from lastgood.web.pages.admin import people, webhooks
from lastgood.web.pages.admin import settings as settings_pages
from lastgood.web.pages.pipelines import editor, errors, ir_editing
from lastgood.web.pages.tables import (
    built,
    checks,
    closings,
    columns,
    downloads,
    explanations,
    files,
    guards,
    holds,
    mending,
    sources,
    versions,
)
from lastgood.web.places import Places
from lastgood.web.rate_limits import Door
from lastgood.web.visits import show_problem

MIGRATIONS = ()

# The longest `?wait`.
_WAIT_SECONDS = 300


def build(context: BareContext) -> Service:
    settings = context.settings
    gateway = Gateway(context.peers, max(_WAIT_SECONDS, settings.query_seconds, settings.build_seconds) + 60)
    pages = (
        sign_in,
        overview,
        sources,
        connectors,
        destinations,
        senders,
        schedules,
        columns,
        guards,
        closings,
        downloads,
        checks,
        holds,
        files,
        explanations,
        mending,
        versions,
        built,
        monitors,
        dashboards,
        sign_offs,
        projects,
        steps,
        ir_editing,
        editor,
        errors,
        activity,
        assets,
        jobs,
        query,
        people,
        settings_pages,
        inbox,
        notices,
        webhooks,
    )
    return Service(
        routers=[api.router, mcp_route.router],
        pages=[module.router for module in pages],
        parts=[gateway, Door(settings, gateway), openid.Provider(settings)],
        configure=partial(_configure, settings),
    )


def _configure(settings: Settings, app: FastAPI) -> None:
    app.state.show_problem = show_problem
    app.mount("/static", StaticFiles(packages=[("lastgood.web", "static")]))
    # Innermost, so that its refusal is shown as any route's is.
    places = Places(settings.requests_at_once)
    app.user_middleware.append(Middleware(Admission, door=app.state.parts[Door], places=places))
    app.add_middleware(SecurityHeaders)
    app.add_middleware(ProxyHeadersMiddleware, trusted_hosts=[str(each) for each in settings.trusted_proxies])
