"""What a limited token can do. All that it can't is in test_every_route.py."""

import json
from datetime import timedelta
from hashlib import sha256

import pytest

from lastgood.catalog.storage import credentials
from lastgood.chassis.errors import Problem
from tests.support.api import PASSWORD, Api, secret_of
from tests.support.holds import EUROS

MCP_QUERY = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": "query", "arguments": {"sql": "select max(amount) from orders"}},
}


async def by_mcp(person):
    headers = {"authorization": f"Bearer {person.token}", "accept": "application/json, text/event-stream"}
    return await person.http.post("/mcp", json=MCP_QUERY, headers=headers)


async def test_a_read_token_queries_and_downloads_also_by_mcp_and_an_upload_token_does_not(org):
    orders, reader = await org.source("orders", EUROS), await org.limited("read")

    assert await reader.rows("select max(amount) from orders") == [[700]]
    assert "North" in (await reader.send("GET", f"/tables/{orders}/download")).text
    assert (await by_mcp(reader)).json()["result"]["structuredContent"]["rows"] == [[700]]
    assert (await by_mcp(await org.limited("upload"))).json()["code"] == "token_scope"


async def test_an_upload_token_follows_its_loads_and_is_shown_no_stored_cell(org):
    loader, ed = await org.limited("upload"), await org.person("Ed")
    orders = await loader.source("orders", EUROS)
    check = {"kind": "accepted_values", "column": "region", "values": ["North"], "severity": "warn"}
    await org.post(f"/sources/{orders}/guard/checks", check)
    assert "North" in json.dumps(await org.get(f"/sources/{orders}/guard"))

    guard, [listed] = await loader.get(f"/sources/{orders}/guard"), await loader.items("/sources")
    assert [each["state"] for each in guard["checkResults"]] == ["failed"]
    assert (listed["id"], listed["report"], listed["lastJob"]) == (orders, None, None)
    assert "North" not in json.dumps(guard)

    build = await org.post("/kpis", {"name": "Total", "sql": "select sum(amount) from orders"}, wait=60)
    for job in (build, await ed.upload("theirs", EUROS), await org.upload("own", EUROS)):
        assert (await loader.refused("GET", f"/jobs/{job['id']}")).code == "token_scope"
    held = await loader.replace(orders, "id,region,amount\n")
    assert (await loader.get(f"/jobs/{held['id']}"))["status"] == "held"


async def test_an_upload_token_is_told_why_its_load_is_held_without_a_value_or_a_kpi(platform, org):
    orders, loader = await org.source("orders", EUROS), await org.limited("upload")
    await org.kpi("Takings", "select sum(amount) from orders", maxChangePercent=10)
    await platform.settle()
    file, key = {"file": ("orders.csv", "id,region,amount\n1,North,5\n")}, {"idempotency-key": "once"}

    sent = [
        await loader.send("PUT", f"/sources/{orders}/file", files=file, headers=key, wait=60)
        for _ in range(2)
    ]

    path = f"/jobs/{sent[0].json()['id']}"
    assert sent[1].headers["idempotent-replayed"] == "true"
    assert "Takings" in json.dumps(await org.get(path))
    for job in (*(each.json() for each in sent), await loader.get(path)):
        hold = job["result"]["hold"]
        assert (hold["kpis"], hold["hiddenKpis"]) == ([], 1)
        assert "A KPI that guards it would move by more than it may." in [
            each["message"] for each in hold["reasons"]
        ]
        assert "Takings" not in json.dumps(job)


async def test_a_token_ends_at_its_time_and_stays_in_the_list(platform, org):
    ends = platform.clock() + timedelta(seconds=30)
    wanted = {"email": org.email, "password": PASSWORD, "scope": "read", "expiresAt": ends.isoformat()}
    made = await org.post("/tokens", wanted)
    script = Api(platform.http, made.pop("token"))
    assert (await script.get("/me"))["scope"] == "read"

    platform.clock.ahead += timedelta(seconds=30)

    assert "expired" in (await script.refused("GET", "/me")).detail
    await org.post("/me/tokens", {})
    assert made in await org.items("/tokens")
    for time in (
        ends.isoformat(),
        "2999-01-01T00:00:00",
        "9999-12-31T23:59:59-10:00",
        "0001-01-01T00:00:00+10:00",
    ):
        assert (await org.refused("POST", "/me/tokens", {"expiresAt": time})).status == 422


async def test_no_token_or_link_outlives_the_token_that_made_it(platform, org):
    orders, ends = await org.source("orders", EUROS), platform.clock() + timedelta(seconds=30)
    made = await org.post("/me/tokens", {"expiresAt": ends.isoformat()})
    script, later = Api(platform.http, made["token"]), {"expiresAt": "2999-01-01T00:00:00Z"}

    token, link = await script.post("/me/tokens", {}), await script.post(f"/tables/{orders}/links")

    assert token["expiresAt"] == link["expiresAt"] == made["expiresAt"]
    assert (await script.refused("POST", "/me/tokens", later)).status == 422
    assert (await platform.http.get(f"/links/{secret_of(link)}.csv")).status_code == 200
    platform.clock.ahead += timedelta(seconds=30)
    assert (await Api(platform.http, token["token"]).refused("GET", "/me")).status == 401
    assert (await platform.http.get(f"/links/{secret_of(link)}.csv")).status_code == 404
    assert await org.items(f"/tables/{orders}/links") == []


async def test_a_repeat_gives_no_token_or_link_that_outlives_the_one_that_repeats(platform, org):
    orders = await org.source("orders", EUROS)
    sooner, later = [
        Api(platform.http, (await org.post("/me/tokens", {"expiresAt": f"{year}-01-01T00:00:00Z"}))["token"])
        for year in (2998, 2999)
    ]

    for path in ("/me/tokens", f"/tables/{orders}/links"):
        for key, first in enumerate((org, later)):
            once = {"idempotency-key": f"{path} {key}"}
            made = await first.post(path, {}, headers=once)

            assert (await sooner.refused("POST", path, {}, headers=once)).code == "idempotency_key_reused"
            assert await org.post(path, {}, headers=once) == made


@pytest.mark.parametrize("limit", [{"scope": "read"}, {"expiresAt": "2999-01-01T00:00:00Z"}])
async def test_a_catalog_or_a_front_door_that_knows_no_limits_finds_no_limited_token(platform, org, limit):
    token = (await org.post("/me/tokens", limit))["token"]

    async with platform.nodes["catalog"].context.db.read() as db:
        stored = {row.secret_hash for row in await db.all(credentials.select())}
    assert [sha256(each.encode()).hexdigest() in stored for each in (org.token, token)] == [True, False]
    with pytest.raises(Problem, match="isn't valid"):
        await platform.nodes["web"].context.peers.call(
            "catalog", "POST", "/internal/authenticate", {"secret": token, "via": "token"}
        )
