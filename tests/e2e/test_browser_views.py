"""Views, KPIs and dashboards, in a real browser."""

import pytest
from playwright.async_api import expect

from tests.support.browser import button, follow, sign_in, submit
from tests.support.waiting import eventually

SALES = "region,amount\n" + "North,10.50\n" * 9 + "South,2.25\nSouth,oops\n"


@pytest.mark.exhaustive
async def test_rows_kept_aside_upstream_show_on_a_tile_that_was_made_on_the_pages(page, server_org):
    await server_org.source("sales", SALES)

    await sign_in(page, server_org, "/query")
    await page.get_by_label("SQL").fill("select region, sum(amount) as total from sales group by all")
    await submit(page, "Save as view")
    await page.get_by_label("Name").fill("by_region")
    await submit(page, "Save and build")
    await expect(page.get_by_role("region", name="Receipt")).to_contain_text("sales had 1 row kept aside")

    await page.goto("/kpis/new")
    await page.get_by_label("Name").fill("Revenue")
    await page.get_by_label("SQL").fill("selct sum(total) from by_region")
    await button(page, "Save and build").click()
    await expect(page.get_by_role("alert")).to_contain_text("syntax error")
    await page.get_by_label("SQL").fill("select sum(total) from by_region")
    await submit(page, "Save and build")
    await page.get_by_label("Name").fill("Too low")
    await page.get_by_label("or below").fill("100")
    await submit(page, "Add monitor")
    await expect(page.get_by_role("row", name="Too low")).to_contain_text("Below")

    await page.goto("/dashboards/new")
    await page.get_by_label("Name").fill("Review")
    await page.get_by_label("Revenue").check()
    await page.get_by_label("by_region").check()
    await submit(page, "Create")
    tile = page.get_by_role("article", name="Revenue")
    for shown in ("96.75", "Short", "sales had 1 row kept aside"):
        await expect(tile).to_contain_text(shown)
    await expect(page.get_by_role("article", name="by_region")).to_contain_text("94.50")

    await follow(page, "Arrange")
    await submit(page, "Remove", page.get_by_role("row", name="Revenue"))
    await follow(page, "Tiles")
    await expect(page.get_by_role("article")).to_have_count(1)


async def test_the_lineage_leads_to_the_view_that_failed_and_new_sql_mends_it(page, server_org):
    source = await server_org.source("sales", "region,amount\nNorth,1\n")
    await server_org.view("totals", "select sum(amount) as total from sales")
    kpi = await server_org.kpi("Revenue", "select total from totals")
    await server_org.replace(source, "region,net\nNorth,5\n")
    await eventually(lambda: server_org.items("/inbox"))

    async def has_failed():
        return (await server_org.get(f"/kpis/{kpi}"))["trust"]["state"] == "stale"

    await eventually(has_failed)
    await sign_in(page, server_org, f"/kpis/{kpi}/lineage")
    async with page.expect_event("load"):
        await page.get_by_role("region", name="Lineage").get_by_text("Rebuild failed").click()
    await expect(page.get_by_text("it uses the column amount")).to_be_visible()

    await follow(page, "SQL")
    await page.get_by_role("textbox").fill("select sum(net) as total from sales")
    await submit(page, "Save and build")
    await follow(page, "History")
    await expect(page.get_by_role("row")).to_contain_text(["Outcome", "Completed", "Failed", "Completed"])
