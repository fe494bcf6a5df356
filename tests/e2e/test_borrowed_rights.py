"""Builds read with their owner's rights, and nobody borrows anyone else's."""

import pytest

from tests.support.orders import MORE_ORDERS, ORDERS, TOTAL

SUM = "select sum(amount) as total from orders"
NORTH = "region = 'North'"


@pytest.fixture
async def orders(org):
    return await org.source("orders", ORDERS)


@pytest.fixture
async def mia(org):
    return await org.person("Mia")


@pytest.fixture
async def noah(org):
    return await org.person("Noah")


async def test_a_row_filter_applies_to_the_views_that_a_person_owns(org, orders, mia):
    await org.grant(orders, mia, row_filter=NORTH)
    view = await mia.view("total", SUM)

    await org.post(f"/views/{view}/rebuild", wait=60)

    assert await org.rows("from total") == [["30.50"]]


async def test_a_row_filter_on_a_view_applies_to_its_readers_and_their_tiles(org, orders, mia):
    view = await org.view("everything", "select region, amount from orders")
    board = await org.dashboard("Board", view)
    await org.grant(view, mia, row_filter=NORTH)
    await org.grant(board, mia)

    north = [["North", "10.50"], ["North", "20.00"]]
    assert await mia.rows("from everything") == north
    assert (await mia.get(f"/dashboards/{board}"))["tiles"][0]["table"]["rows"] == north


async def test_nobody_builds_on_a_table_that_they_cannot_open(org, orders, mia):
    vera = await org.person("Vera", "viewer")
    await org.grant(orders, vera)

    assert (await mia.refused("POST", "/views", {"name": "total", "sql": SUM})).status == 404
    assert (await vera.refused("POST", "/kpis", {"name": "total", "sql": SUM})).status == 403


async def test_a_reader_cannot_change_rebuild_or_delete(org, orders, mia):
    view = await org.view("total", SUM)
    await org.grant(view, mia)

    for method, path, body in (
        ("PATCH", "", {"sql": "select 1"}),
        ("POST", "/rebuild", None),
        ("DELETE", "", None),
    ):
        assert (await mia.refused(method, f"/views/{view}{path}", body)).status == 403


async def test_changing_someone_elses_sql_needs_whole_access_to_each_input(org, orders, mia):
    view = await org.view("total", SUM)
    await org.source("salaries", "pay\n100\n")
    await org.grant(view, mia, "edit")
    path = f"/views/{view}"

    assert (await mia.refused("PATCH", path, {"sql": "select 1"})).code == "inputs_not_whole"
    await org.grant(orders, mia, row_filter=NORTH)
    assert (await mia.refused("PATCH", path, {"sql": "from orders"})).code == "inputs_not_whole"
    await org.grant(orders, mia)
    assert (await mia.refused("PATCH", path, {"sql": "from salaries"})).code == "table_not_found"
    assert await org.rows("from total") == [[TOTAL]]

    assert (await mia.patch(path, {"sql": "select count(*) from orders"}, wait=60))["status"] == "completed"


async def test_an_editor_cannot_add_an_input_that_the_owner_cannot_open(org, orders, mia):
    view = await mia.view("one", "select 1")

    assert (await org.refused("PATCH", f"/views/{view}", {"sql": SUM})).code == "owner_lacks_input"


async def test_sharing_needs_edit_rights_on_the_inputs_unless_the_recipient_reads_them_whole(
    org, orders, mia, noah
):
    await org.grant(orders, mia)
    view = await mia.view("total", SUM)
    kpi = await mia.kpi("Total", "from total")
    board = await mia.dashboard("Board", kpi)

    for asset in (view, kpi, board):
        refusal = await mia.refused("PUT", f"/assets/{asset}/grants/{noah.id}", {"level": "view"})
        assert (refusal.status, refusal.code) == (403, "inputs_not_shareable")
    await org.grant(orders, noah, row_filter=NORTH)
    assert (await mia.refused("PUT", f"/assets/{view}/grants/{noah.id}", {"level": "view"})).status == 403

    await org.grant(orders, noah)
    await mia.grant(view, noah)
    await org.revoke(orders, noah)
    await org.grant(orders, mia, "edit")
    await mia.grant(board, noah)
    [tile] = (await noah.get(f"/dashboards/{board}"))["tiles"]
    assert (tile["value"], tile["canOpen"]) == (TOTAL, False)


async def test_what_is_already_shared_cannot_be_pointed_at_a_table_that_may_not_be(org, orders, mia, noah):
    await org.grant(orders, mia)
    view, board, kpi = (
        await mia.view("one", "select 1"),
        await mia.dashboard("Board"),
        await mia.kpi("Total", SUM),
    )
    await mia.grant(view, noah)
    await mia.grant(board, noah)

    assert (await mia.refused("PATCH", f"/views/{view}", {"sql": SUM})).code == "inputs_not_shareable"
    assert (
        await mia.refused("PATCH", f"/dashboards/{board}", {"items": [kpi]})
    ).code == "inputs_not_shareable"
    assert await noah.rows("from one") == [[1]]


async def test_a_view_above_what_is_shared_cannot_be_pointed_at_such_a_table_either(org, orders, mia, noah):
    await org.grant(orders, mia)
    above = await mia.view("above", "select 1 as total")
    await mia.grant(await mia.dashboard("Board", await mia.kpi("Total", "from above")), noah)

    assert (await mia.refused("PATCH", f"/views/{above}", {"sql": SUM})).code == "inputs_not_shareable"

    await org.grant(orders, noah)
    assert (await mia.patch(f"/views/{above}", {"sql": SUM}, wait=60))["status"] == "completed"


async def test_last_good_data_from_a_former_input_cannot_be_shared(platform, org, orders, mia, noah):
    await org.grant(orders, mia)
    view = await mia.view("total", SUM)
    await mia.patch(f"/views/{view}", {"sql": "select broken"}, wait=60)
    await platform.settle()

    assert (await mia.refused("PUT", f"/assets/{view}/grants/{noah.id}", {"level": "view"})).status == 403
    assert (await mia.refused("PATCH", f"/views/{view}", {"ownerId": noah.id})).status == 403


async def test_a_kpis_history_leaves_out_values_from_a_former_input(platform, org, orders, mia, noah):
    await org.grant(orders, mia)
    kpi = await mia.kpi("Total", SUM)
    await mia.patch(f"/kpis/{kpi}", {"sql": "select 7"}, wait=60)
    await platform.settle()
    await mia.grant(kpi, noah)

    assert [each["value"] for each in await noah.items(f"/kpis/{kpi}/versions")] == [7]


@pytest.mark.both_modes
async def test_what_was_built_on_narrowed_access_cannot_be_read_until_it_is_rebuilt(
    platform, org, orders, mia
):
    await org.grant(orders, mia)
    view = await mia.view("total", SUM)
    kpi = await mia.kpi("Total", "from total")
    board = await mia.dashboard("Board", kpi, view)

    await org.grant(orders, mia, row_filter=NORTH)

    for reader in (mia, org):
        assert (await reader.refused("POST", "/query", {"sql": "from total"})).code == "rights_changed"
    assert (await mia.refused("GET", f"/tables/{view}/download")).status == 403
    assert (await mia.refused("POST", "/monitors", {"name": "Probe", "kpiId": kpi, "above": 1})).status == 403
    for path in (f"/kpis/{kpi}", f"/kpis/{kpi}/versions", "/kpis", f"/dashboards/{board}"):
        assert TOTAL not in (await mia.send("GET", path)).text
    assert (await mia.get(f"/kpis/{kpi}"))["withheld"] is True

    await mia.post(f"/views/{view}/rebuild", wait=60)
    await platform.settle()
    assert [each["value"] for each in await mia.items(f"/kpis/{kpi}/versions")] == ["30.50"]


async def test_rights_are_checked_afresh_for_each_build(platform, org, orders, mia):
    other = await mia.source("other", "n\n1\n")
    await org.grant(orders, mia)
    view = await mia.view("total", SUM)
    below = await mia.view("below", "from total, other")

    await org.revoke(orders, mia)
    await org.replace(orders, MORE_ORDERS)
    await platform.settle()
    await mia.replace(other, "n\n2\n")
    await platform.settle()

    assert (await mia.get(f"/views/{view}"))["error"]["code"] == "input_closed"
    assert (await mia.refused("POST", "/query", {"sql": "from total"})).status == 403
    assert platform.events(below, "view.rebuild_failed") == []


async def test_a_view_that_is_handed_over_is_built_with_its_new_owners_rights(org, orders, mia):
    await org.grant(orders, mia, row_filter=NORTH)
    view = await org.view("total", SUM)

    await org.patch(f"/views/{view}", {"ownerId": mia.id, "showFilteredRows": True}, wait=60)

    assert await mia.rows("from total") == [["30.50"]]


async def test_the_databases_own_message_is_for_the_owner_and_admins(platform, org, mia, noah):
    source = await mia.source("codes", "code,kind\n1,x\n", {"types": {"code": "text"}})
    view = await mia.view("numbers", "select code::integer from codes")
    await mia.grant(view, noah)

    await mia.replace(source, "code,kind\nMARKER-CELL,x\n")
    await platform.settle()

    assert "MARKER-CELL" in (await mia.get(f"/views/{view}"))["error"]["detail"]
    seen = [(await noah.send("GET", f"/views/{view}{path}")).text for path in ("", "/jobs")]
    assert "bad_value" in seen[0]
    assert "MARKER-CELL" not in "".join(seen) + str(platform.events(view))


async def test_a_failed_edit_names_no_input_to_those_who_can_open_only_the_view(org, orders, noah):
    view = await org.view("total", SUM)
    await org.grant(view, noah)

    messages = [
        (await org.patch(f"/views/{view}", {"sql": sql}, wait=60))["error"]["message"]
        for sql in ("select ORDERS.nope from orders", "select id from orders, orders b", "select sun(1)")
    ]

    assert "uses the column nope" in messages[0]
    assert 'Ambiguous reference to column name "id"' in messages[1]
    assert "sun does not exist" in messages[2]
    for path in ("", "/jobs"):
        assert "orders" not in (await noah.send("GET", f"/views/{view}{path}")).text.lower()


async def test_a_failure_for_lost_access_does_not_claim_that_the_old_data_shows(platform, org, orders, mia):
    await org.grant(orders, mia)
    view = await mia.view("total", SUM)
    await mia.kpi("Total", "from total")
    await org.revoke(orders, mia)

    job = await mia.post(f"/views/{view}/rebuild", wait=60)
    await platform.settle()

    [card] = await mia.items("/inbox")
    for text in (job["error"]["message"], card["summary"]):
        assert "can no longer open a table that it reads. Its last good build was on " in text
    assert card["affectedHeading"].startswith("Not updated since ")


async def test_another_organizations_assets_do_not_exist(platform, org, orders):
    view, kpi = await org.view("total", SUM), await org.kpi("Total", SUM)
    board = await org.dashboard("Board", kpi)
    monitor = (await org.post("/monitors", {"name": "High", "kpiId": kpi, "above": 1000}))["id"]
    stranger = await platform.first_admin.organization()

    for path in (f"/views/{view}", f"/kpis/{kpi}", f"/dashboards/{board}", f"/monitors/{monitor}"):
        for method, body in (("GET", None), ("PATCH", {"name": "Mine"}), ("DELETE", None)):
            assert (await stranger.refused(method, path, body)).status == 404
    assert (await stranger.refused("POST", "/dashboards", {"name": "Mine", "items": [kpi]})).status == 404
    assert (
        await stranger.refused("POST", "/monitors", {"name": "Mine", "kpiId": kpi, "above": 1})
    ).status == 404
    assert (await stranger.post("/trust", {"ids": [view, board]}))["items"] == []
