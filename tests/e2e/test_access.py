"""Who can open what, and what they may do with it."""

import pytest

from tests.support.api import PASSWORD, form
from tests.support.files import ORDERS, SHORT_ORDERS, records


async def workspace_of(admin, name, *people):
    workspace = (await admin.post("/workspaces", {"name": name}))["id"]
    for person in people:
        await admin.put(f"/workspaces/{workspace}/members/{person.id}")
    return workspace


async def ids_seen(person, source):
    """The rows of `orders` that a person sees, which must be the same in a preview, a query and a download."""
    previewed = [row[0] for row in (await person.get(f"/tables/{source}/preview"))["rows"]]
    queried = [id for [id] in await person.rows("select id from orders")]
    downloaded = [
        int(row["id"]) for row in records((await person.send("GET", f"/tables/{source}/download")).text)
    ]
    assert previewed == queried == downloaded
    return queried


async def statuses(person, *requests):
    return [(await person.send(*request)).status_code for request in requests]


async def test_new_people_and_assets_join_the_default_workspace(org):
    await workspace_of(org, "Finance")
    ada = await org.person("Ada")

    source = await ada.get(f"/sources/{await ada.source('orders', ORDERS)}")

    [workspace] = await ada.items("/workspaces")
    assert (workspace["isDefault"], source["workspaceId"], source["ownerId"]) == (
        True,
        workspace["id"],
        ada.id,
    )


@pytest.mark.both_modes
async def test_table_names_are_unique_within_a_workspace(org):
    finance = await workspace_of(org, "Finance")
    await org.source("orders", ORDERS)
    elsewhere = await org.source("orders", "id\n1\n", workspaceId=finance)
    default = (await org.items("/workspaces"))[0]["id"]

    again = await org.refused("POST", "/sources", **form(ORDERS, name=" ORDERS "))
    moved = await org.refused("PATCH", f"/sources/{elsewhere}", {"workspaceId": default})

    assert [(each.status, each.code) for each in (again, moved)] == [(409, "name_taken")] * 2
    assert await org.rows("select count(*) from orders") == [[9]]
    assert (await org.post("/query", {"sql": "from orders", "workspaceId": finance}))["rows"] == [[1]]


async def test_a_name_that_could_mean_two_tables_is_refused(org):
    for name in ("Finance", "Sales"):
        await org.source("orders", ORDERS, workspaceId=await workspace_of(org, name))

    assert (await org.refused("POST", "/query", {"sql": "from orders"})).code == "ambiguous_table"


async def test_a_deleted_or_renamed_table_frees_its_name(org):
    await org.delete(f"/sources/{await org.source('orders', ORDERS)}")
    second = await org.source("orders", "id\n1\n")
    await org.patch(f"/sources/{second}", {"name": "Old orders"})
    await org.source("orders", "id\n2\n")

    assert await org.rows('from "old orders" union all from orders') == [[1], [2]]


async def test_an_asset_is_open_to_its_owner_admins_and_those_it_was_granted_to(org):
    owner, granted, in_finance, other = [await org.person(name) for name in ("Ada", "Bo", "Cy", "Di")]
    job = await owner.upload("orders", SHORT_ORDERS)
    source = job["assetId"]
    await owner.grant(source, granted)
    await owner.grant(source, await workspace_of(org, "Finance", in_finance))
    reads = [
        ("GET", f"/sources/{source}"),
        ("GET", f"/sources/{source}/jobs"),
        ("GET", f"/sources/{source}/kept-aside"),
        ("GET", f"/tables/{source}/preview"),
        ("GET", f"/jobs/{job['id']}"),
        ("POST", "/query", {"sql": "from orders"}),
    ]

    for person in (owner, org, granted, in_finance):
        assert set(await statuses(person, *reads)) == {200}
    assert set(await statuses(other, *reads)) == {404}
    assert await other.items("/sources") == await other.items("/audit") == []


async def test_access_ends_with_the_grant_the_membership_or_the_person(org):
    ada, bo, cy = [await org.person(name) for name in ("Ada", "Bo", "Cy")]
    source, finance = await org.source("orders", ORDERS), await workspace_of(org, "Finance", bo, cy)
    await org.grant(source, ada)
    await org.grant(source, finance)

    await org.revoke(source, ada)
    await org.delete(f"/workspaces/{finance}/members/{bo.id}")
    await org.delete(f"/users/{cy.id}")

    assert [(await each.refused("GET", f"/sources/{source}")).status for each in (ada, bo, cy)] == [
        404,
        404,
        401,
    ]
    assert (await cy.refused("POST", "/tokens", {"email": cy.email, "password": PASSWORD})).status == 401


@pytest.mark.parametrize(
    ("role", "level", "row_filter", "may_edit"),
    [
        ("member", "edit", None, True),
        ("member", "view", None, False),
        ("member", "edit", "id < 3", False),
        ("viewer", "edit", None, False),
    ],
)
async def test_changing_a_table_needs_edit_rights_on_all_of_it(org, role, level, row_filter, may_edit):
    ada, source = await org.person("Ada", role), await org.source("orders", ORDERS)
    await org.grant(source, ada, level, row_filter)

    answers = [
        await ada.send("PUT", f"/sources/{source}/file", **form(ORDERS), wait=120),
        await ada.send("POST", f"/sources/{source}/reload", {}, wait=120),
        await ada.send("PATCH", f"/sources/{source}", {"name": "renamed"}),
        await ada.send("PUT", f"/assets/{source}/grants/{ada.id}", {"level": "edit"}),
    ]

    assert [each.status_code for each in answers] == ([202, 202, 200, 200] if may_edit else [403] * 4)
    assert await statuses(
        ada, ("DELETE", f"/sources/{source}"), ("PATCH", f"/sources/{source}", {"ownerId": ada.id})
    ) == [403, 403]


async def test_a_viewer_creates_nothing(org):
    viewer = await org.person("Vi", "viewer")

    refusal = await viewer.refused("POST", "/sources", **form(ORDERS))

    assert (refusal.status, await org.items("/sources")) == (403, [])


async def test_only_an_admin_manages_people_roles_and_workspaces(org):
    ada, finance = await org.person("Ada"), await workspace_of(org, "Finance")

    refused = await statuses(
        ada,
        ("POST", "/users", {"email": f"x{ada.email}", "name": "X", "password": PASSWORD}),
        ("PATCH", f"/users/{ada.id}", {"role": "admin"}),
        ("PATCH", f"/users/{org.id}", {"password": "taken over"}),
        ("PATCH", f"/users/{ada.id}", {"password": "without the old one"}),
        ("DELETE", f"/users/{org.id}"),
        ("PATCH", "/roles/member", {"downloadTables": True}),
        ("POST", "/workspaces", {"name": "Mine"}),
        ("PUT", f"/workspaces/{finance}/members/{ada.id}"),
    )

    assert set(refused) == {403}


async def test_only_the_first_admin_creates_organizations(org):
    new = {"name": "Mine", "adminEmail": f"x{org.email}", "adminPassword": PASSWORD}

    assert (await org.refused("POST", "/organizations", new)).status == 403


async def test_an_organization_always_keeps_an_admin(org):
    demoted = await org.refused("PATCH", f"/users/{org.id}", {"role": "member"})
    deactivated = await org.refused("DELETE", f"/users/{org.id}")

    assert (demoted.code, deactivated.code, (await org.get("/me"))["role"]) == (
        "last_admin",
        "last_admin",
        "admin",
    )


@pytest.mark.both_modes
async def test_a_row_filter_applies_to_previews_queries_and_downloads(org):
    ada, source = await org.person("Ada"), await org.source("orders", ORDERS)

    await org.grant(source, ada, row_filter="region = 'West' -- her own")

    assert await ids_seen(ada, source) == [8, 9]
    assert await ada.rows("with orders as (from ORDERS) select count(*) from orders a, orders b") == [[4]]
    assert await ada.rows("select count(*) from orders where if(id < 8, error(region), true)") == [[2]]


async def test_of_several_grants_the_widest_holds(org):
    ada, source = await org.person("Ada"), await org.source("orders", ORDERS)
    finance = await workspace_of(org, "Finance", ada)
    await org.grant(source, ada, row_filter="region = 'West'")

    await org.grant(source, finance, row_filter="id = 1 or id = 8")
    assert await ids_seen(ada, source) == [1, 8, 9]

    await org.grant(source, finance, "edit")
    assert await ids_seen(ada, source) == list(range(1, 10))
    assert (await ada.get(f"/sources/{source}"))["rights"]["edit"]


@pytest.mark.parametrize(
    ("row_filter", "replacement"),
    [
        ("region <> 'North'", "id,area\n1,West\n"),
        ("region is null", "id,area\n1,West\n"),
    ],
    ids=["gone", "gone and tested for null"],
)
async def test_a_filter_whose_column_is_gone_lets_nothing_through(org, row_filter, replacement):
    ada, source = await org.person("Ada"), await org.source("orders", ORDERS)
    await org.grant(source, ada, row_filter=row_filter)

    await org.replace(source, replacement)

    assert await ids_seen(ada, source) == []


@pytest.mark.parametrize("column", ["user", "current_date", "current_schema"])
async def test_a_filter_lets_nothing_through_when_sql_has_another_meaning_for_its_lost_column(org, column):
    ada, source = await org.person("Ada"), await org.source("orders", f"id,{column}\n1,ada\n2,\n")
    await org.grant(source, ada, row_filter=f'"{column}" is not null')
    assert await ids_seen(ada, source) == [1]

    await org.replace(source, "id,login\n1,ada\n2,\n")

    assert await ids_seen(ada, source) == []


async def test_a_filter_that_is_not_one_condition_on_the_tables_columns_is_refused(org):
    ada, source = await org.person("Ada"), await org.source("orders", ORDERS)

    for row_filter in (
        "",
        " ",
        "regoin = 'West'",
        "id in (select 1)",
        "sum(id) > 1",
        "id = 1) or (true",
        "true; select 1",
        "orders.region = 'West'",
        "region = 5",
        "uper(region) = 'WEST'",
    ):
        grant = {"level": "view", "rowFilter": row_filter}
        assert (await org.refused("PUT", f"/assets/{source}/grants/{ada.id}", grant)).status == 422, (
            row_filter
        )

    assert await ada.items("/sources") == []


@pytest.mark.parametrize("role", ["admin", "member", "viewer"])
async def test_every_role_downloads_tables_until_an_admin_takes_that_away(org, role):
    ada, source = await org.person("Ada", role), await org.source("orders", SHORT_ORDERS)
    await org.grant(source, ada)
    downloads = [
        ("GET", f"/tables/{source}/download"),
        ("GET", f"/sources/{source}/kept-aside"),
        ("GET", f"/sources/{source}/kept-aside.csv"),
    ]
    assert await statuses(ada, *downloads) == [200] * 3

    await org.patch(f"/roles/{role}", {"downloadTables": False})

    assert await statuses(ada, *downloads) == [403] * 3
    assert [note["canDownload"] for note in await ada.items("/audit")] == [False]
    assert await ada.rows("select count(*) from orders") == [[9]]


async def test_when_rights_cannot_be_checked_the_answer_is_no(platform, org):
    source = await org.source("orders", SHORT_ORDERS)
    reads = [
        ("GET", f"/sources/{source}"),
        ("GET", f"/sources/{source}/kept-aside.csv"),
        ("GET", f"/tables/{source}/download"),
        ("POST", "/query", {"sql": "from orders"}),
    ]

    async with platform.down("catalog"):
        assert await statuses(org, *reads) == [503] * 4

    assert await statuses(org, *reads) == [200] * 4
