"""Fills an installation with one of everything, and reads back what it answers."""

import re
from pathlib import Path

from tests.support.api import PASSWORD
from tests.support.endpoint import EVENTS, Endpoint
from tests.support.estate import routes_in
from tests.support.pipelines import ORDERS, Pipeline, source, usual
from tests.support.projects import Project, python, sql
from tests.support.shop import Shop
from tests.support.systems import SqliteFile
from tools.compatibility import books
from tools.compatibility.values import values_lost

# The connector's database, by a path that is the same wherever the folder is unpacked.
_SHOP = Path("/proc/self/cwd/shop/shop.db")
_KINDS = {"sources": "src", "views": "view", "kpis": "kpi", "connectors": "con", "dashboards": "dash", "monitors": "mon",
    "projects": "prj", "pipelines": "pipe", "targets": "tgt", "schedules": "sch", "webhooks": "whk", "notices": "ntc",
    "users": "usr", "workspaces": "wsp", "deliveries": "msg", "jobs": "job", "holds": "job", "pipeline-runs": "job",
    "tables": "src|view|tgt", "assets": "src|view|kpi", "destinations": "dst", "sign-offs": "signoff"}  # fmt: skip
# These tell of the running version and of today, and not of what is stored.
_NOT_STORED = {"get_status", "get_ir_schema", "get_ai_usage", "get_channels", "get_pipeline_sql"}
_TABLES = ("sales", "parcels", "codes", "orders", "regions", "north", "numbers", "clean", *books.TABLES)


async def fill(platform, warehouse_url):
    """Returns the secrets that it was shown once, and what the webhooks were sent."""
    admin = platform.first_admin
    async with Endpoint().listening() as endpoint:
        hooks = [
            await admin.post("/webhooks", {"url": endpoint.url, "events": events, "format": each})
            for each, events in (("standard", [*EVENTS, "table.published"]), ("slack", EVENTS))
        ]
        await _add_assets(admin)
        secrets = await books.fill(platform, warehouse_url)
        await _add_trouble(platform)
        for hook in hooks:
            await admin.post(f"/webhooks/{hook['id']}/test")
        await platform.settle()
        # Their port will be someone else's.
        for hook in hooks:
            await admin.patch(f"/webhooks/{hook['id']}", {"enabled": False})
    return secrets | {"webhookSecrets": {hook["id"]: hook["secret"] for hook in hooks}}, endpoint.posts


async def _add_assets(admin):
    sales = await admin.source("sales", ORDERS)
    await admin.replace(sales, ORDERS + "6,North,60\n")
    await admin.source("parcels", "id,sent,price\n1,2026-01-31,1.50\n2,2026-02-01\n3,2026-02-02,3.25\n")
    shop = await Shop.of(admin, SqliteFile(_SHOP))
    await shop.sync()
    await admin.post(
        "/schedules", {"assetId": shop.id, "cron": "0 6 * * *", "timezone": "Europe/Oslo", "enabled": False}
    )
    north = await admin.view("north", "select id, amount from sales where region = 'North'")
    total = await admin.kpi("Total", "select sum(amount) from north", maxChangePercent=50)
    await admin.post("/monitors", {"name": "High", "kpiId": total, "above": 1000})
    await admin.dashboard("Board", total, north)
    await (
        await Pipeline.of(admin, source(table="sales"), *usual(mode="upsert")[1:], runOnChange=False)
    ).run()
    steps = (
        sql("total", "select sum(amount) as total from sales"),
        python("same", "return inputs['total']", "total"),
    )
    await (await Project.of(admin, *steps)).run()
    viewer = {"email": "viewer@example.com", "name": "Viewer", "password": PASSWORD, "role": "viewer"}
    await admin.grant(sales, (await admin.post("/users", viewer))["id"], row_filter="region = 'South'")


async def _add_trouble(platform):
    """A view that failed, recovered and failed again after a breaking change; and a held load."""
    admin = platform.first_admin
    codes = await admin.source("codes", "code\n010\n")
    await admin.view("numbers", "select code::int as code from codes")
    for content in ("code\nten\n", "code\n011\n", "label\neleven\n"):
        await admin.replace(codes, content)
        await platform.settle()
    held = await admin.replace(await id_of(admin, "sources", "sales"), ORDERS + "6,North,600\n")
    assert held["status"] == "held", held
    await platform.settle()


async def id_of(person, collection, name):
    return next(each["id"] for each in await person.items(f"/{collection}") if each["name"] == name)


async def answers(platform):
    """By request: every table's rows, and every GET that succeeds for an id that an answer has named."""
    admin = platform.first_admin
    document = (await platform.http.get("/openapi.json")).json()
    paths = [
        each.path for each in routes_in(document) if each.method == "GET" and each.name not in _NOT_STORED
    ]
    found, tried = {}, set()
    waiting = {f"from {table} order by all" for table in _TABLES} | {
        path for path in paths if "{" not in path
    }
    while waiting:
        found |= {
            each: answer for each in sorted(waiting) if (answer := await _answer(admin, each)) is not None
        }
        tried |= waiting
        waiting = {each for path in paths for each in _about(path, str(found))} - tried
    return dict(sorted(found.items()))


def _about(path, text):
    collection = path.split("/")[1]
    if path.count("_id}") == 1 and collection in _KINDS:
        for id in set(re.findall(rf"\b(?:{_KINDS[collection]})_\w*[0-9a-f]{{20}}", text)):
            yield re.sub(r"{\w+}", id, path.replace("{name}", "same")) + ("?node=v" if "/dlq" in path else "")


async def _answer(admin, request):
    """None if it is refused."""
    answer = await (
        admin.send("GET", request)
        if request.startswith("/")
        else admin.send("POST", "/query", {"sql": request})
    )
    assert not answer.is_server_error, request
    if answer.is_success:
        return answer.json() if "json" in answer.headers["content-type"] else answer.text
    return None


async def answers_lost(platform, recorded):
    lost = []
    for request, answer in recorded.items():
        now = await _answer(platform.first_admin, request)
        lost += [f"{request} is gone"] if now is None else values_lost(answer, now, request)
    return lost
