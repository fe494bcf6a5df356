"""What a dashboard, a monitor and a KPI say after something behind them is deleted, renamed or handed over."""

import pytest

SALES = "region,amount\neast,10\nwest,290\n"


def codes(trust):
    return trust["state"], [each["code"] for each in trust["causes"]]


async def both_trusts(person, board):
    [listed] = (await person.post("/trust", {"ids": [board]}))["items"]
    whole = await person.get(f"/dashboards/{board}")
    assert codes(listed) == codes(whole["trust"])
    return len(whole["tiles"]), *codes(listed)


async def titles(person):
    return [each["title"] for each in await person.items("/inbox", kind="monitor")]


@pytest.fixture
async def sales(org):
    return await org.source("sales", SALES)


async def test_a_dashboard_that_lost_a_tile_is_stale(org, sales):
    kpis = [await org.kpi(name, f"select {name}(amount) from sales") for name in ("sum", "max")]
    board = await org.dashboard("Board", *kpis)
    assert await both_trusts(org, board) == (2, "current", [])

    await org.delete(f"/kpis/{kpis[0]}")

    assert await both_trusts(org, board) == (1, "stale", ["part_deleted"])
    await org.grant(board, reader := await org.person("Reader"))
    assert await both_trusts(reader, board) == (1, "stale", ["part_deleted"])


async def test_a_deactivated_owners_dashboard_says_why_its_tiles_are_withheld(org, sales):
    owner, reader = await org.person("Owner"), await org.person("Reader")
    await org.grant(sales, owner, "edit")
    board = await owner.dashboard("Board", await owner.kpi("Revenue", "select sum(amount) from sales"))
    await owner.grant(board, reader)

    await org.delete(f"/users/{owner.id}")

    assert await both_trusts(reader, board) == (0, "stale", ["owner_deactivated"])


async def test_a_monitors_owner_is_told_once_when_its_kpi_becomes_empty(platform, org, sales):
    kpi = await org.kpi("East", "select sum(amount) from sales where region = 'east'")
    monitor = (await org.post("/monitors", {"name": "Low", "kpiId": kpi, "below": 5}))["id"]

    for amount in (290, 291):
        await org.replace(sales, f"region,amount\nwest,{amount}\nnorth,10\n")
        await platform.settle()

    assert (await org.get(f"/monitors/{monitor}"))["blind"] == {"cause": "kpi_empty"}
    assert await titles(org) == ["The monitor Low has nothing to watch"]
    assert len(platform.events(monitor, "monitor.blind")) == 1

    await org.replace(sales, "region,amount\neast,4\nwest,292\n")
    await platform.settle()
    assert (await org.get(f"/monitors/{monitor}"))["blind"] is None
    assert await titles(org) == ["The monitor Low was crossed"]


@pytest.mark.parametrize("bound", [5, 5000])
async def test_a_monitor_of_a_deleted_kpi_says_that_it_watches_nothing(platform, org, sales, bound):
    kpi = await org.kpi("Revenue", "select sum(amount) from sales")
    monitor = (await org.post("/monitors", {"name": "Low", "kpiId": kpi, "below": bound}))["id"]
    await platform.settle()
    for card in await org.items("/inbox"):
        await org.post(f"/inbox/{card['id']}/dismiss")

    await org.delete(f"/kpis/{kpi}")
    await platform.settle()

    shown = await org.get(f"/monitors/{monitor}")
    assert (shown["crossed"], shown["blind"]) == (None, {"cause": "kpi_gone"})
    assert codes((await org.post("/trust", {"ids": [monitor]}))["items"][0]) == ("stale", ["part_deleted"])
    assert await titles(org) == ["The monitor Low has nothing to watch"]


@pytest.mark.parametrize("how", ["grant", "membership", "kpi handed over", "monitor handed over"])
async def test_a_monitors_owner_is_told_while_its_kpi_is_closed_to_them(platform, org, sales, how):
    mia, team = await org.person("Mia"), (await org.post("/workspaces", {"name": "Team"}))["id"]
    await org.put(f"/workspaces/{team}/members/{mia.id}")
    await org.grant(sales, mia)
    kpi = await (mia if how == "kpi handed over" else org).kpi("Revenue", "select sum(amount) from sales")
    if how in ("grant", "membership"):
        await org.grant(kpi, team)
    maker = org if how == "monitor handed over" else mia
    monitor = (await maker.post("/monitors", {"name": "Low", "kpiId": kpi, "below": 299}))["id"]

    await org.send(
        *{
            "grant": ("DELETE", f"/assets/{kpi}/grants/{team}"),
            "membership": ("DELETE", f"/workspaces/{team}/members/{mia.id}"),
            "kpi handed over": ("PATCH", f"/kpis/{kpi}", {"ownerId": org.id}),
            "monitor handed over": ("PATCH", f"/monitors/{monitor}", {"ownerId": mia.id}),
        }[how]
    )
    await platform.settle()
    await org.replace(sales, "region,amount\neast,4\nwest,292\n")
    await platform.settle()
    assert await titles(mia) == ["The monitor Low has nothing to watch"]

    await org.grant(kpi, mia)
    await platform.settle()
    assert await titles(mia) == ["The monitor Low was crossed"]


@pytest.mark.parametrize("order", [1, -1])
async def test_handing_over_a_source_and_its_kpi_keeps_the_history(platform, org, order):
    giver, heir = await org.person("Giver"), await org.person("Heir")
    source = await giver.source("sales", "amount\n300\n")
    kpi = await giver.kpi("Revenue", "select sum(amount) from sales")
    for amount in (310, 320):
        await giver.replace(source, f"amount\n{amount}\n")
        await platform.settle()

    for path in (f"/sources/{source}", f"/kpis/{kpi}")[::order]:
        await org.patch(path, {"ownerId": heir.id})
        await platform.settle()

    assert [each["value"] for each in await heir.items(f"/kpis/{kpi}/versions")] == [320, 320, 310, 300]


async def test_sql_can_be_saved_after_its_table_is_renamed(org, sales):
    view = await org.view("east", "from sales where region = 'east'")
    await org.patch(f"/sources/{sales}", {"name": "turnover"})

    for region in ("east", "west"):
        job = await org.patch(f"/views/{view}", {"sql": f"from SALES where region = '{region}'"}, wait=60)
        assert job["status"] == "completed"

    assert await org.rows("select amount from east") == [[290]]


async def test_two_kpis_of_a_workspace_cannot_have_one_name(org, sales):
    first, second = [await org.kpi(name, "select sum(amount) from sales") for name in ("Revenue", "Other")]

    assert (await org.refused("POST", "/kpis", {"name": "revenue", "sql": "select 1"})).code == "name_taken"
    assert (await org.refused("PATCH", f"/kpis/{second}", {"name": "Revenue"})).code == "name_taken"

    await org.delete(f"/kpis/{first}")
    await org.patch(f"/kpis/{second}", {"name": "Revenue"})
    assert [each["name"] for each in await org.items("/kpis")] == ["Revenue"]
