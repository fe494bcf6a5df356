"""Whatever one person sends, the server answers the others."""

import asyncio
from contextlib import suppress

import psutil
import pytest

from lastgood.ingest.sources import kept_aside
from lastgood.view.dashboards import tiles
from tests.support.pipelines import ir, source, target, transform
from tests.support.visitor import signed_in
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


async def test_thousands_of_faults_or_of_fields_get_one_short_refusal(org):
    many = {f"field{number}": "" for number in range(10_000)}

    unknown = await org.refused("POST", "/query", many)
    few = await org.refused("POST", "/query", {"sql": "select 1", "rows": 1})
    upload = await org.refused("POST", "/sources", data=many, files={"file": ("a.csv", "id\n1\n")})

    assert unknown.detail == "Over 1,000 fields or values aren't valid."
    assert few.detail == "rows: isn't a known field."
    assert upload.detail.startswith("The fields beside the file are too long.")


async def test_a_page_shows_part_of_a_wide_table_and_says_so(platform, org, monkeypatch):
    monkeypatch.setattr(tiles, "MOST_CELLS", 12)
    wide = f"select {', '.join(f'i as c{number}' for number in range(600))} from range(100) t(i)"
    views = [await org.view(name, "select i, -i as j from range(9) t(i)") for name in ("a", "b")]
    visitor = await signed_in(platform, org)

    answer = await visitor.submit("/query", sql=wide)
    dashboard = await visitor.open(f"/dashboards/{await org.dashboard('Both', *views)}")

    assert len(answer.all("td")) == 60 * 500
    assert "The first 60 rows of 100" in answer.text
    assert "The first 500 of 600 columns." in answer.text
    assert (len(dashboard.all("td")), dashboard.text.count("The first 3 rows.")) == (12, 2)


async def test_a_page_of_kept_aside_rows_ends_at_its_size_and_the_next_goes_on(org, monkeypatch):
    monkeypatch.setattr(kept_aside, "_PAGE_CHARACTERS", 10)
    orders = await org.source("orders", "id,amount\n" + "1,2\n" * 50 + "1,2,3,4\n" * 3)

    first = await org.get(f"/sources/{orders}/kept-aside")
    rest = await org.get(f"/sources/{orders}/kept-aside", cursor=first["next"])

    assert [[row["line"] for row in page["items"]] for page in (first, rest)] == [[52, 53], [54]]
    assert rest["next"] is None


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
