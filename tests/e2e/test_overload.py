"""Whatever one person sends, the server answers the others."""

import asyncio
from contextlib import suppress

import psutil
import pytest

from tests.support.pipelines import ir, source, target, transform
from tests.support.waiting import eventually

ENDLESS = "select sum(hash(i)) from range(1000000000000) t(i)"


async def test_a_query_of_deeply_nested_calls_is_answered(org):
    assert await org.rows(f"select {'date(' * 30}'2024-01-02'{')' * 30}") == [["2024-01-02"]]


async def test_a_name_of_over_a_thousand_characters_is_never_stored(org):
    name = "n" * 1001

    load = await org.upload("wide", f"id,{'n' * 2**20}\n1,2\n")
    build = await org.post("/views", {"name": "named", "sql": f"select 1 as {name}"}, wait=120)
    answer = await org.post("/query", {"sql": f"select 1 as {name}"})
    await org.source("fitting", f"id,{name[1:]}\n1,2\n")

    assert (load["error"]["code"], build["error"]["code"]) == ("name_too_long", "name_too_long")
    assert answer["columns"][0]["name"] == f"{name[:999]}…"


async def test_a_transform_may_end_in_a_semicolon_and_a_comment(org):
    await org.source("orders", "id\n1\n2\n")
    nodes = ir(source(), transform("all", "src", "select * from src; -- c"), target("all", table="copied"))
    pipeline = await org.post("/pipelines", {"name": "Copy", "ir": nodes})

    await org.post(f"/pipelines/{pipeline['id']}/run", wait=120)

    assert await org.rows("from copied") == [[1], [2]]


@pytest.mark.exhaustive
async def test_a_dashboard_of_fifty_tables_opens(org):
    views = [await org.view(f"view_{number}", f"select {number} as n") for number in range(50)]

    tiles = (await org.get(f"/dashboards/{await org.dashboard('All', *views)}"))["tiles"]

    assert [each["table"]["rows"] for each in tiles] == [[[number]] for number in range(50)]


def query_processes(server):
    found = []
    for child in psutil.Process(server.process("view").pid).children():
        with suppress(psutil.Error):
            if "lastgood.tables.sql.tasks" in child.cmdline():
                found.append(child)
    return found


@pytest.fixture
async def patient_server(new_server):
    async with new_server(query_seconds=600) as server:
        yield server


@pytest.mark.both_modes
@pytest.mark.exhaustive
async def test_slow_queries_starve_nobody_and_end_when_their_client_leaves(patient_server):
    server = patient_server
    busy, other = server.first_admin, await server.first_admin.organization()
    asked = [asyncio.create_task(busy.send("POST", "/query", {"sql": ENDLESS})) for _ in range(14)]

    refused = await next(asyncio.as_completed(asked))
    await eventually(lambda: len(query_processes(server)) >= 4)

    assert (refused.status_code, refused.json()["code"]) == (429, "too_many_queries")
    assert refused.headers["retry-after"] == "5"
    assert await other.rows("select 1") == [[1]]

    children = query_processes(server)
    for each in asked:
        each.cancel()
    await eventually(lambda: sum(not each.is_running() for each in children) >= 4)
    assert await busy.rows("select 2") == [[2]]
