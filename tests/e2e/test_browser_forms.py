"""What holds for every form, in a real browser: drafts, reloads, confirmations and a phone's width."""

import pytest
from playwright.async_api import expect

from tests.support.api import PASSWORD, form
from tests.support.browser import button, choose_file, follow, sign_in, submit
from tests.support.files import ORDERS
from tests.support.pipelines import Pipeline, source, target

RESTORED = "Restored what you typed"


async def sign_in_again(page, person):
    await page.get_by_label("Email").fill(person.email)
    await page.get_by_label("Password").fill(PASSWORD)
    await submit(page, "Sign in")


@pytest.mark.exhaustive
async def test_a_draft_outlives_a_reload_and_a_sign_in_and_is_its_writers_alone(page, server_org):
    ada, sql, note = (
        await server_org.person("Ada"),
        page.locator("textarea[name=sql]"),
        page.get_by_role("note"),
    )
    await sign_in(page, server_org, "/views/new")
    await page.get_by_label("Name").fill("one")
    await sql.fill("select 1 as n")

    await page.reload()
    await expect(note).to_contain_text(RESTORED)
    await follow(page, "Inbox")
    await page.go_back()
    await expect(sql).to_have_value("select 1 as n")
    await page.context.clear_cookies()
    await submit(page, "Save and build")
    await sign_in_again(page, ada)
    await expect(sql).to_have_value("")
    await page.context.clear_cookies()
    await page.reload()
    await sign_in_again(page, server_org)
    await submit(page, "Save and build")

    assert [(each["name"], each["sql"]) for each in await server_org.items("/views")] == [
        ("one", "select 1 as n")
    ]
    await page.go_back()
    await expect(sql).to_have_value("")
    await expect(note).to_have_count(0)

    # A draft that someone overtook gets its refusal, and is gone once it is discarded there.
    [view] = await server_org.items("/views")
    await page.goto(f"/views/{view['id']}/sql")
    await sql.fill("select 3 as n")
    await server_org.patch(f"/views/{view['id']}", {"sql": "select 4 as n"}, wait=120)
    await page.reload()
    await button(page, "Save and build").click()
    await submit(page, "Discard mine")
    await expect(sql).to_have_value("select 4 as n")

    await page.goto("/connectors/new")
    await page.get_by_label("Name").fill("Shop")
    await page.get_by_label("URL").fill("postgresql://me@db.example.com/shop?password=hunter2")
    await page.reload()
    await expect(page.get_by_label("Name")).to_have_value("Shop")
    assert "hunter2" not in await page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    await submit(page, "Discard draft")
    await expect(page.get_by_label("Name")).to_have_value("")

    # A page that answers a form is fetched again, and not sent again.
    await page.goto("/query")
    await sql.fill("select 2 as n")
    await submit(page, "Run")
    assert (await page.reload()).request.method == "GET"
    await submit(page, "Save as view")
    await page.reload()
    await expect(sql).to_have_value("select 2 as n")


@pytest.mark.exhaustive
async def test_a_restored_draft_keeps_the_version_that_it_started_from(page, server_org):
    await server_org.source("orders", ORDERS)
    pipeline = await Pipeline.of(server_org, source(), target("src"))
    await sign_in(page, server_org, pipeline.path)
    await follow(page, "JSON IR")
    text = page.get_by_label("IR", exact=True)
    await text.fill((await text.input_value()).replace('"clean"', '"mine"'))
    await pipeline.put(source(), target("src", "theirs"))

    await page.reload()
    await expect(page.get_by_role("note")).to_contain_text("A newer version has been saved")
    await submit(page, "Save")

    await expect(page.get_by_role("alert")).to_contain_text("Nothing was saved")
    assert (await server_org.get(pipeline.path))["ir"]["nodes"][1]["table"] == "theirs"
    await submit(page, "Save")
    assert (await server_org.get(pipeline.path))["ir"]["nodes"][1]["table"] == "mine"
    await expect(page.get_by_role("note")).to_have_count(0)


async def test_fixes_wait_on_their_rows_while_another_page_is_open(page, server_org):
    rows = "".join(f"{n},{n}\n" for n in range(2000)) + "".join(f"{n}\n" for n in range(2000, 2051))
    job = await server_org.post(
        "/sources", **form(f"id,amount\n{rows}", file_name="prices v1.2.csv"), wait=120
    )
    await sign_in(page, server_org, f"/sources/{job['assetId']}/mend")
    await expect(page.get_by_role("heading", level=1)).to_contain_text("prices v1.2")
    fixes = page.locator(".mending textarea")
    await fixes.nth(1).fill("2001,7")

    await follow(page, "Next page")
    await expect(fixes).to_have_value("2050")
    await page.go_back()

    await expect(fixes.nth(1)).to_have_value("2001,7")
    await expect(page.locator(".verdict").nth(1)).to_contain_text("Will load")
    await page.goto("/sources/new")
    await choose_file(page, "prices v1.2.csv.gz", "id\n")
    await expect(page.get_by_label("Table name")).to_have_attribute("placeholder", "prices v1.2")


@pytest.mark.exhaustive
async def test_showing_rows_past_a_filter_is_confirmed_on_each_form_that_can_do_it(page, server_org):
    ada, table = await server_org.person("Ada"), await server_org.source("orders", ORDERS)
    copy, second = [await server_org.view(name, "from orders") for name in ("copy", "second")]
    team = (await server_org.post("/workspaces", {"name": "Team"}))["id"]
    for filtered in (table, copy):
        await server_org.grant(filtered, ada, row_filter="region = 'West'")
    await server_org.grant(await server_org.view("third", "from orders"), team)
    box, alert = page.get_by_role("checkbox", name="Let them see rows"), page.get_by_role("alert")

    async def confirmed(label):
        await expect(box).to_have_count(0)
        await button(page, label).click()
        await expect(alert).to_contain_text("row filter of Ada hides: region = 'West'")
        await expect(alert).not_to_contain_text("showFilteredRows")
        await box.check()
        await submit(page, label)

    await sign_in(page, server_org, f"/views/{copy}/settings")
    await confirmed("Show all rows")
    await page.goto(f"/views/{second}/settings")
    await page.get_by_label("Share with").select_option(label="Ada")
    await confirmed("Share")
    await page.goto(f"/views/{await server_org.view('handed', 'from orders')}/settings")
    await page.get_by_label("Owner").select_option(label="Ada")
    await confirmed("Save")
    await page.goto("/settings/workspaces")
    await confirmed("Add to workspace")
    await server_org.grant(table, mia := await server_org.person("Mia"))
    await mia.view("hers", "from orders")
    await page.goto(f"/settings/people/{mia.id}/hand-over?heir={ada.id}")
    await confirmed("Hand over")

    assert "hers" in [each["name"] for each in await ada.items("/views")]
    everything = await server_org.rows("select count(*) from orders")
    for name in ("copy", "second", "third"):
        assert await ada.rows(f"select count(*) from {name}") == everything


@pytest.mark.exhaustive
async def test_on_a_phone_a_deletion_shows_what_depends_on_it_and_a_deactivation_hands_over(page, server_org):
    mia, ben = await server_org.person("Mia"), await server_org.person("Ben")
    table = await server_org.source("orders", ORDERS)
    await server_org.grant(table, mia, "edit")
    kpi = await mia.kpi("Orders", "select count(*) from orders", maxChangePercent=5)
    await page.set_viewport_size({"width": 375, "height": 700})
    await sign_in(page, server_org, f"/sources/{table}/settings")
    for link in await page.get_by_role("navigation", name="Main").get_by_role("link").all():
        await expect(link).to_be_in_viewport(ratio=1)

    for asking in ("Delete this source", "Remove"):
        await follow(page, asking)
        await expect(page.get_by_role("row", name="Orders")).to_contain_text("Guarded")
        await page.go_back()
    await page.goto("/settings/people")
    await follow(page, "Deactivate")
    await page.get_by_label("Hand it all over to").select_option(label="Ben")
    await submit(page, "Review the hand-over")
    await expect(page.get_by_role("row", name="orders")).to_contain_text("They can't open it")
    await submit(page, "Hand over and deactivate")

    assert (await ben.get(f"/kpis/{kpi}"))["ownerId"] == ben.id
    assert not (await server_org.get(f"/users/{mia.id}"))["active"]
    await page.go_back()
    await expect(page.get_by_role("status")).to_have_text("Mia owns nothing to hand over")
    await follow(page, "Settings")
    await follow(page, "Ben")
    await page.get_by_label("New password").fill("a new password")
    await submit(page, "Reset password")
    await server_org.post("/tokens", {"email": ben.email, "password": "a new password"})


@pytest.mark.exhaustive
async def test_no_list_hides_a_state_or_a_button_off_the_side(page, server_org):
    orders = await server_org.source("orders", ORDERS)
    for _ in range(2):
        await server_org.post(f"/sources/{orders}/reload", {}, wait=60)
    await sign_in(page, server_org)
    hiding = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).length"

    for path in ("/library", "/settings", "/settings/tokens", f"/sources/{orders}/versions"):
        await page.goto(path)
        for width in (390, 900, 1280):
            await page.set_viewport_size({"width": width, "height": 800})
            assert await page.locator(".scroll").evaluate_all(hiding) == 0, (path, width)


@pytest.mark.exhaustive
async def test_a_missed_file_is_given_up_on_its_targets_page(page, server_org):
    orders = await server_org.source("orders", "id\n1\n")
    pipeline = await Pipeline.of(server_org, source(table="orders"), target("src", mode="append"))
    await pipeline.run()
    for row in (2, 3):
        await server_org.replace(orders, f"id\n{row}\n")
    await pipeline.run()
    await sign_in(page, server_org, path := f"/targets/{await pipeline.target_id()}")
    await expect(page.locator("main")).to_contain_text("lacks the rows of a file")

    await submit(page, "Go on without it")
    await pipeline.run()

    await page.goto(path)
    await expect(page.locator("main")).not_to_contain_text("a file")
    await expect(button(page, "Go on without it")).to_have_count(0)


@pytest.mark.exhaustive
async def test_a_stop_that_is_refused_says_so(page, server_org):
    busy = {"status": 429, "json": {"code": "busy", "detail": "Lastgood is busy just now."}}
    await sign_in(page, server_org, "/sources/new")
    await page.route("**/jobs/*/*", lambda route: route.fulfill(**busy))
    await choose_file(page, "orders.csv", ORDERS)
    async with page.expect_request("**/jobs/*/state"):
        await button(page, "Upload").click()

    await button(page, "Stop").click()

    await expect(page.get_by_role("alert")).to_have_text("It hasn't been stopped. Lastgood is busy just now.")
